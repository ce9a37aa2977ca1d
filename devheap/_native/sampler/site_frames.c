#include "sampler/site_frames.h"

SiteFrames site_frames_add(Store *store, const Site *site, FrameGrain grain, NameBuffers *buffers)
{
    Ownership ownership = place_ownership(site->code);
    if (ownership != PROGRAM_CODE)
        return (SiteFrames){ownership == OWN_CODE ? OWN_WORK : OWN_ENTRY, 0};
    if (grain == BY_RUNNING_LINE && place_is_labelling(site->code))
        return (SiteFrames){FRAME_ROOT, 0};
    Place place;
    place_find(site->code, site->index, &place);
    size_t file_size = place_file(site->code, buffers->file);
    /* In a tree of functions, a frame without a file stands for a running line. */
    uint32_t file = file_size == 0 && grain == BY_FUNCTION
                        ? store_text(store, "<>", 2)
                        : store_text(store, buffers->file, file_size);
    uint32_t frame = FRAME_ROOT;
    for (int level = 0; level < place.level_count; level++) {
        size_t size = place_name(site->code, &place, level, buffers->name);
        int line = grain == BY_FUNCTION ? place.levels[level].first_line : place.levels[level].line;
        frame = store_frame(store, (Frame){store_text(store, buffers->name, size), file, line,
                                           level ? FRAME_INLINED : FRAME_PYTHON, frame});
    }
    return (SiteFrames){frame, place.levels[place.level_count - 1].line};
}
