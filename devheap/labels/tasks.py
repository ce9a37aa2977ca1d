"""Sets the label `task` in a Celery worker."""

from devheap.labels.context import label


def label_celery_tasks() -> None:
    """Labels what each Celery task allocates with its name. Call it where the app is made."""
    from celery import signals

    signals.task_prerun.connect(_begin)
    signals.task_postrun.connect(_end)


# Celery sends both signals from the thread or greenlet that runs the task, even if it fails.
def _begin(sender: object, **_: object) -> None:
    label(task=getattr(sender, "name", sender)).__enter__()


def _end(**_: object) -> None:
    label().__exit__()
