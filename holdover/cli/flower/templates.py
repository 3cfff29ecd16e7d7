"""Flower's templates, with Holdover's controls and links put in.

Flower draws them as if it were read-only, so a control that it gains later is not shown either.
"""

import re
from pathlib import Path

from tornado.template import DictLoader

_NOTICES = """
{% for notice in handler.settings["notices"]() %}
<p class="alert alert-secondary py-2" role="note">{{ notice }}</p>
{% end %}
"""
# Flower's script finds the buttons by their IDs.
_WORKER_CONTROLS = """
{% if not handler.settings["access"].why_no_controls %}
<div class="d-flex flex-wrap align-items-center gap-2">
  <label for="pool-size">Change slots by</label>
  <input id="pool-size" class="form-control" style="width: 5rem" type="number" min="1" value="1">
  <button id="worker-pool-grow" class="btn btn-outline-primary">Grow</button>
  <button id="worker-pool-shrink" class="btn btn-outline-primary">Shrink</button>
  <button id="worker-shutdown" class="btn btn-danger">Shut Down</button>
</div>
{% end %}
"""
_TASK_CONTROLS = """
{% if operation_id and not handler.settings["access"].why_no_controls %}
{% if task.state == "STARTED" %}
<button id="task-terminate" class="btn btn-danger" title="Cancel the operation">Terminate</button>
{% elif task.state == "RECEIVED" %}
<button id="task-revoke" class="btn btn-danger" title="Cancel the operation">Revoke</button>
{% end %}
{% end %}
"""
_OPERATION_ROW = """
{% if operation_id %}
<div class="detail-row task-data-row">
  <dt>Operation</dt>
  <dd><a {% if operation_url %}href="{{ operation_url }}"{% end %}>{{ operation_id }}</a></dd>
</div>
{% end %}
"""
_SCRIPT = """
<style>
table.tasks-table a .task-uuid-full { display: none; }
table.tasks-table a .task-uuid-short { display: inline; }
</style>
<script>
$.fn.dataTable.defaults.rowCallback = function (row, task) {
  const cell = (name) => $(row).children().eq($(`th[data-column=${name}]`).first().index());
  const has = (name) => $(`th[data-column=${name}]`).length > 0;
  if (task.operation_id && has("args")) {
    const link = $("<a>").text(task.operation_id).attr("href", task.operation_url);
    cell("args").empty().append(link);
  }
  for (const name of ["args", "result"].filter(has)) {
    cell(name).removeClass("text-nowrap").addClass("text-break").css("min-width", "10rem");
  }
  if (has("result")) cell("result").css("min-width", "18rem");
};
$(document).ajaxSuccess((event, reply, request) => {
  if (request.url.includes("/api/worker/pool/")) setTimeout(() => location.reload(), 2000);
});
</script>
"""
# For each template, patterns and their replacements. \g<0> is the text that a pattern matched.
_EDITS = {
    "base.html": {
        r"<main[^>]*>": rf"\g<0>{_NOTICES}",
        r"</body>": rf"{_SCRIPT}\g<0>",
    },
    "worker.html": {
        r"</header>": rf"{_WORKER_CONTROLS}\g<0>",
        r'<li[^>]*><a[^>]*id="worker-tab-limits".*?</li>': "",
        r'<div[^>]*id="tab-limits".*?<!-- end limits tab -->': "",
    },
    "task.html": {
        r'<div class="detail-actions">': rf"\g<0>{_TASK_CONTROLS}",
        r'<dl class="detail-list">': rf"\g<0>{_OPERATION_ROW}",
    },
}


def edited_templates(folder: str) -> DictLoader:
    sources = {file.name: file.read_text("utf-8") for file in Path(folder).glob("*.html")}
    for name, edits in _EDITS.items():
        for pattern, replacement in edits.items():
            sources[name] = re.sub(pattern, replacement, sources[name], count=1, flags=re.DOTALL)
    return DictLoader(sources)
