import json
import os

INSTALLED_APPS = ["tests.workers.django_shop"]
DATABASES = {"default": json.loads(os.environ["SHOP_DATABASE"]) | {"CONN_MAX_AGE": 600}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
USE_TZ = False
TIME_ZONE = "Asia/Tokyo"
