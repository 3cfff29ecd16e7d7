import subprocess
import sys
import tomllib

from tests.support.docs import write_examples
from tests.support.project import completed

# What a Django project has already, before it follows the guide.
PROJECT = {
    "mysite/settings.py": """
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}}
""",
    "mysite/celery.py": """
import os
from celery import Celery
app = Celery("mysite", broker=os.environ["BROKER_URL"], include=["shop.tasks"])
""",
    "shop/__init__.py": "",
    "shop/models.py": """
from django.db import models
class Order(models.Model):
    address = models.TextField()
    tracking = models.TextField(default="")
""",
}
CUSTOMER = """
import django
django.setup()
from django.core.management import call_command
from django.test import RequestFactory
from shop.views import Order, client, place_order
call_command("migrate", run_syncdb=True, verbosity=0)
place_order(RequestFactory().post("/", {"address": "turku"}))
client.wait("ship-1", timeout=60)
print(Order.objects.get().tracking)
"""


def test_a_views_job_uses_the_orm_and_a_celery_task_on_a_shared_broker(project, redis, monkeypatch):
    for name, text in PROJECT.items():
        (project.folder / name).parent.mkdir(exist_ok=True)
        (project.folder / name).write_text(text)
    write_examples("docs/how-to/django-and-celery.md", project.folder)
    project.settings = tomllib.loads((project.folder / "holdover.toml").read_text())
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{project.folder / 'shop.db'}")
    monkeypatch.setenv("BROKER_URL", redis.url)
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "mysite.settings")
    project.worker("worker")
    project.spawn("celery", "celery", "-A", "mysite", "worker", "--pool", "solo")
    command = [sys.executable, "-c", CUSTOMER]
    ran = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert ran.stdout == "TRACK-TURKU\n", ran.stderr
    completed(project.client.status("ship-1"))
