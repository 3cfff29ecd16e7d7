from celery import shared_task


@shared_task
def receipt(name):
    return name
