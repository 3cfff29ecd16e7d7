// A chat page on either React hook. The query says which, and the fragment keeps the thread.
import { useStream as useClassicStream } from "@langchain/langgraph-sdk/react";
import { useMessageMetadata, useStream } from "@langchain/react";
import { useState } from "react";
import { createRoot } from "react-dom/client";

const query = Object.fromEntries(new URLSearchParams(location.search));
const isClassic = query.hook === "classic";
const useChat = isClassic ? useClassicStream : useStream;

function textOf({ content }) {
  return typeof content === "string" ? content : content.map((block) => block.text ?? "").join("");
}

// A double click on a reply regenerates it.
function Message({ chat, message }) {
  const before = isClassic
    ? { checkpoint: chat.getMessagesMetadata(message)?.firstSeenState?.parent_checkpoint }
    : { forkFrom: useMessageMetadata(chat, message.id)?.parentCheckpointId };
  return (
    <li onDoubleClick={() => chat.submit(null, before)}>
      {textOf(message) || message.tool_calls?.[0]?.name}
    </li>
  );
}

function Chat() {
  const [threadId, setThreadId] = useState(location.hash.slice(1) || null);
  const chat = useChat({
    apiUrl: query.api,
    apiKey: query.key,
    assistantId: query.graph,
    threadId,
    onThreadId: (id) => setThreadId((location.hash = id)),
    ...(isClassic && { reconnectOnMount: true, fetchStateHistory: true }),
  });
  const send = (form) => {
    chat.submit({ messages: [{ type: "human", content: form.get("text") }] });
  };
  const approve = () => {
    const resume = { decisions: [{ type: "approve" }] };
    isClassic ? chat.submit(null, { command: { resume } }) : chat.respond(resume);
  };
  return (
    <>
      <ul>
        {chat.messages.map((message, at) => (
          <Message key={at} chat={chat} message={message} />
        ))}
      </ul>
      {chat.interrupt && (
        <button onClick={approve}>Approve {chat.interrupt.value?.action_requests[0].name}</button>
      )}
      <p role="status">{chat.error ? `${chat.error}` : chat.isLoading ? "busy" : "idle"}</p>
      <form action={send}>
        <input name="text" />
      </form>
    </>
  );
}

createRoot(document.querySelector("main")).render(<Chat />);
