// Shows a model's reply as it is written, until the timeline has it.
// Only a page that is in view holds a stream, as a browser allows six to a host.

const section = document.getElementById("writing");
const timeline = document.getElementById("timeline");
const replies = new Map();
let source = null;
let cursor = "";

function remove(isUnwanted) {
  for (const [id, reply] of replies) {
    if (!isUnwanted(reply, id)) continue;
    reply.element.remove();
    replies.delete(id);
  }
}

function take(part) {
  const place = JSON.stringify([part.namespace, part.node]);
  if (part.type === "token" && part.text && ["ai", "AIMessageChunk"].includes(part.message.type)) {
    if (!replies.has(part.reply_id)) {
      remove((reply) => reply.isStored);
      const element = Object.assign(document.createElement("p"), { className: "prose" });
      replies.set(part.reply_id, { element, place, isStored: false });
      section.append(element);
    }
    replies.get(part.reply_id).element.append(part.text);
  } else if (part.type === "drop") {
    remove((_, id) => id === part.reply_id);
  } else if (part.type === "update") {
    for (const reply of replies.values()) reply.isStored ||= reply.place === place;
  } else if (part.type === "event" && ["call_sent", "parked"].includes(part.event.kind)) {
    remove((reply) => reply.isStored);
  }
}

function follow() {
  source?.close();
  if (document.hidden || !document.getElementById("cancel")) return;
  const query = new URLSearchParams({ through_questions: true, ...(cursor && { after: cursor }) });
  source = new EventSource(`/api/operations/${encodeURIComponent(section.dataset.id)}/stream?${query}`);
  source.onmessage = ({ data, lastEventId }) => {
    cursor = lastEventId;
    take(JSON.parse(data));
  };
  source.addEventListener("end", () => source.close());
}

new MutationObserver(() => {
  const hasEnded = !document.getElementById("cancel");
  remove((reply) => hasEnded || reply.isStored);
  if (hasEnded || source?.readyState !== EventSource.OPEN) follow();
}).observe(timeline, { childList: true });
document.addEventListener("visibilitychange", follow);
follow();
