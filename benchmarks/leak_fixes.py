"""For each program of leak_programs/ that leaks, the edit that makes its fixed twin."""

_NOT_SEEN = "SEEN.append(", "len("

FIXES = {
    "asyncio_rare_blobs": ("FAILED.append(body)", "FAILED.append(len(body))"),
    "asyncio_slow_consumer": ("range(45)", "range(50)"),
    "asyncio_stuck_tasks": ("else 3600", "else 0.01"),
    "asyncio_then_idle": ("TRANSCRIPT.extend(line)", "TRANSCRIPT[:] = TRANSCRIPT[-50_000:] + line"),
    "batch_array_views": ("chunk[:5]", "chunk[:5].copy()"),
    "batch_concat_frames": ("[total, ", "[total.tail(2000), "),
    "batch_method_cache": ("functools.cache", "functools.lru_cache(200)"),
    "batch_rejected_rows": ("batch.clear()", "batch.clear(), REJECTED.clear()"),
    "batch_seen_keys": ("SEEN.add(key)", "SEEN.add(key[:3])"),
    "batch_sqlite_rows": (
        '"insert into log values (?)", [entry]',
        '"replace into log (rowid, entry) values (?, ?)", [number % 3000, entry]',
    ),
    "django_heavy_exports": _NOT_SEEN,
    "django_killed_in_upload": _NOT_SEEN,
    "django_late_feature": ("PREVIEWS[number]", "PREVIEWS[number % 100]"),
    "django_metrics_by_path": ("{request.path}", "{request.resolver_match.route}"),
    "django_signal_receivers": (", weak=False", ""),
    "fastapi_audit_log": ("AUDIT.append(", "AUDIT[:] = *AUDIT[-99:], ("),
    "fastapi_dynamic_models": ("MODELS[number]", "MODELS[number % 40]"),
    "fastapi_kept_errors": ("ERRORS.append(error)", "ERRORS.append(str(error))"),
    "fastapi_orm_rows": ("SEEN.append(", "id("),
    "flask_recycled_workers": _NOT_SEEN,
}
