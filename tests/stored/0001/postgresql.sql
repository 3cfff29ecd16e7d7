CREATE TABLE holdover_version (version_num VARCHAR(32) PRIMARY KEY);
CREATE TABLE holdover_checkpoints ( number BIGSERIAL NOT NULL, thread_id TEXT NOT NULL, namespace
  TEXT NOT NULL, checkpoint_id TEXT NOT NULL, parent_id TEXT, base_id TEXT NOT NULL, operation_id
  TEXT NOT NULL, body BYTEA NOT NULL, PRIMARY KEY (number) );
CREATE UNIQUE INDEX holdover_checkpoint ON holdover_checkpoints (thread_id, namespace,
  checkpoint_id);
CREATE INDEX holdover_checkpoint_order ON holdover_checkpoints (thread_id, namespace, number);
CREATE TABLE holdover_consents ( "user" TEXT NOT NULL, server TEXT NOT NULL, given_at TIMESTAMP WITH
  TIME ZONE, PRIMARY KEY ("user", server) );
CREATE TABLE holdover_keys ( key_id TEXT NOT NULL, hash TEXT NOT NULL, role TEXT NOT NULL, "user"
  TEXT, name TEXT NOT NULL, created_at TIMESTAMP WITH TIME ZONE NOT NULL, revoked_at TIMESTAMP WITH
  TIME ZONE, PRIMARY KEY (key_id), CONSTRAINT holdover_key_has_its_user CHECK (role <> 'user' OR
  "user" IS NOT NULL), UNIQUE (hash) );
CREATE TABLE holdover_schedules ( name TEXT NOT NULL, timing TEXT NOT NULL, since TIMESTAMP WITH
  TIME ZONE NOT NULL, last_tick TIMESTAMP WITH TIME ZONE, PRIMARY KEY (name, timing) );
CREATE TABLE holdover_store_items ( namespace TEXT COLLATE "C" NOT NULL, key TEXT NOT NULL, value
  BYTEA NOT NULL, created_at TIMESTAMP WITH TIME ZONE NOT NULL, updated_at TIMESTAMP WITH TIME ZONE
  NOT NULL, PRIMARY KEY (namespace, key) );
CREATE TABLE holdover_task_writes ( thread_id TEXT NOT NULL, namespace TEXT NOT NULL, checkpoint_id
  TEXT NOT NULL, task_id TEXT NOT NULL, task_path TEXT NOT NULL, body BYTEA NOT NULL, PRIMARY KEY
  (thread_id, namespace, checkpoint_id, task_id) );
CREATE TABLE holdover_threads ( thread TEXT NOT NULL, agent TEXT NOT NULL, "user" TEXT, PRIMARY KEY
  (thread) );
CREATE TABLE holdover_tickets ( number BIGSERIAL NOT NULL, line TEXT NOT NULL, name TEXT NOT NULL,
  operation_id TEXT, worker_id TEXT, rank INTEGER NOT NULL, PRIMARY KEY (number), UNIQUE (name) );
CREATE INDEX holdover_line ON holdover_tickets (line, rank, number);
CREATE INDEX holdover_tickets_of ON holdover_tickets (worker_id) WHERE worker_id IS NOT NULL;
CREATE INDEX holdover_waiting_in ON holdover_tickets (line, rank, number) WHERE rank > 0;
CREATE TABLE holdover_tokens ( name TEXT NOT NULL, "user" TEXT, sealed BYTEA NOT NULL, expires_at
  TIMESTAMP WITH TIME ZONE, PRIMARY KEY (name) );
CREATE INDEX ix_holdover_tokens_expires_at ON holdover_tokens (expires_at);
CREATE TABLE holdover_workers ( worker_id TEXT NOT NULL, name TEXT NOT NULL, host TEXT NOT NULL, pid
  INTEGER NOT NULL, agents TEXT NOT NULL, concurrency INTEGER NOT NULL, status TEXT NOT NULL,
  holds_lock BOOLEAN NOT NULL, started_at TIMESTAMP WITH TIME ZONE NOT NULL, seen_at TIMESTAMP WITH
  TIME ZONE NOT NULL, lease_ends_at TIMESTAMP WITH TIME ZONE NOT NULL, PRIMARY KEY (worker_id) );
CREATE INDEX holdover_alive ON holdover_workers (worker_id) WHERE status = 'alive';
CREATE TABLE holdover_operations ( number BIGSERIAL NOT NULL, operation_id TEXT NOT NULL, agent TEXT
  NOT NULL, "user" TEXT, thread TEXT, thread_id TEXT NOT NULL, digest TEXT NOT NULL, status TEXT NOT
  NULL, queue TEXT NOT NULL, due_at TIMESTAMP WITH TIME ZONE, published_at TIMESTAMP WITH TIME ZONE,
  start_at TIMESTAMP WITH TIME ZONE, deadline TIMESTAMP WITH TIME ZONE, tickets TEXT, token INTEGER
  NOT NULL, resumed_token INTEGER NOT NULL, worker_id TEXT, event_count INTEGER NOT NULL, deaths
  INTEGER NOT NULL, failures INTEGER NOT NULL, failing_since TIMESTAMP WITH TIME ZONE, model_calls
  INTEGER NOT NULL, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, result TEXT, error
  TEXT, created_at TIMESTAMP WITH TIME ZONE NOT NULL, updated_at TIMESTAMP WITH TIME ZONE NOT NULL,
  pruned_at TIMESTAMP WITH TIME ZONE, pruning_waits_for TEXT, PRIMARY KEY (number), CONSTRAINT
  holdover_known_status CHECK (status IN ('queued', 'running', 'waiting_for_input', 'completed',
  'failed', 'cancelled', 'expired')), CONSTRAINT holdover_running_is_leased CHECK ((status =
  'running') = (worker_id IS NOT NULL)), CONSTRAINT holdover_due_is_queued CHECK (status = 'queued'
  OR due_at IS NULL), CONSTRAINT holdover_pruned_is_finished CHECK (pruned_at IS NULL OR NOT status
  IN ('queued', 'running', 'waiting_for_input')), UNIQUE (operation_id), FOREIGN KEY(thread)
  REFERENCES holdover_threads (thread) );
CREATE INDEX holdover_by_agent ON holdover_operations (agent, status, number);
CREATE INDEX holdover_by_change ON holdover_operations (updated_at);
CREATE INDEX holdover_by_status ON holdover_operations (status, number);
CREATE INDEX holdover_by_user ON holdover_operations ("user", status, number) WHERE "user" IS NOT
  NULL;
CREATE INDEX holdover_deadlines ON holdover_operations (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX holdover_due ON holdover_operations (queue, published_at, due_at) WHERE due_at IS NOT
  NULL;
CREATE INDEX holdover_leased ON holdover_operations (worker_id) WHERE worker_id IS NOT NULL;
CREATE INDEX holdover_on_thread ON holdover_operations (thread, number) WHERE thread IS NOT NULL;
CREATE UNIQUE INDEX holdover_one_at_a_time ON holdover_operations (thread) WHERE thread IS NOT NULL
  AND status IN ('running', 'waiting_for_input');
CREATE INDEX holdover_prunable ON holdover_operations (updated_at, number) WHERE status NOT IN
  ('queued', 'running', 'waiting_for_input') AND pruned_at IS NULL AND pruning_waits_for IS NULL;
CREATE INDEX holdover_pruning_waits ON holdover_operations (pruning_waits_for, thread) WHERE
  pruning_waits_for IS NOT NULL;
CREATE INDEX holdover_unfinished_on_thread ON holdover_operations (thread, number) WHERE thread IS
  NOT NULL AND status IN ('queued', 'running', 'waiting_for_input');
CREATE INDEX holdover_unpruned_on_thread ON holdover_operations (thread, created_at) WHERE thread IS
  NOT NULL AND pruned_at IS NULL;
CREATE TABLE holdover_pruned_threads ( thread TEXT NOT NULL, PRIMARY KEY (thread), FOREIGN
  KEY(thread) REFERENCES holdover_threads (thread) );
CREATE TABLE holdover_sessions ( hash TEXT NOT NULL, kind TEXT NOT NULL, role TEXT NOT NULL, "user"
  TEXT, name TEXT NOT NULL, key_id TEXT, expires_at TIMESTAMP WITH TIME ZONE NOT NULL, PRIMARY KEY
  (hash), CONSTRAINT holdover_session_has_its_user CHECK (role <> 'user' OR "user" IS NOT NULL),
  FOREIGN KEY(key_id) REFERENCES holdover_keys (key_id) );
CREATE INDEX ix_holdover_sessions_expires_at ON holdover_sessions (expires_at);
CREATE TABLE holdover_attempts ( operation_id TEXT NOT NULL, token INTEGER NOT NULL, task_id TEXT,
  started_at TIMESTAMP WITH TIME ZONE NOT NULL, PRIMARY KEY (operation_id, token), FOREIGN
  KEY(operation_id) REFERENCES holdover_operations (operation_id) );
CREATE TABLE holdover_calls ( call_id TEXT NOT NULL, operation_id TEXT NOT NULL, place TEXT NOT
  NULL, name TEXT NOT NULL, arguments TEXT NOT NULL, safety TEXT NOT NULL, result TEXT, PRIMARY KEY
  (call_id), FOREIGN KEY(operation_id) REFERENCES holdover_operations (operation_id) );
CREATE INDEX holdover_calls_of ON holdover_calls (operation_id);
CREATE TABLE holdover_events ( operation_id TEXT NOT NULL, number INTEGER NOT NULL, at TIMESTAMP
  WITH TIME ZONE NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL, PRIMARY KEY (operation_id,
  number), FOREIGN KEY(operation_id) REFERENCES holdover_operations (operation_id) );
CREATE TABLE holdover_inputs ( operation_id TEXT NOT NULL, input TEXT NOT NULL, context TEXT,
  traceparent TEXT, PRIMARY KEY (operation_id), FOREIGN KEY(operation_id) REFERENCES
  holdover_operations (operation_id) );
CREATE TABLE holdover_outbox ( delivery_id TEXT NOT NULL, webhook TEXT NOT NULL, operation_id TEXT
  NOT NULL, number INTEGER NOT NULL, tries INTEGER NOT NULL, due_at TIMESTAMP WITH TIME ZONE NOT
  NULL, PRIMARY KEY (delivery_id), FOREIGN KEY(operation_id) REFERENCES holdover_operations
  (operation_id) );
CREATE INDEX holdover_outbox_of ON holdover_outbox (operation_id);
CREATE INDEX holdover_to_deliver ON holdover_outbox (webhook, due_at);
CREATE TABLE holdover_questions ( question_id TEXT NOT NULL, operation_id TEXT NOT NULL, number
  INTEGER NOT NULL, key TEXT NOT NULL, request_type TEXT NOT NULL, ask TEXT NOT NULL, checkpoint_id
  TEXT, status TEXT NOT NULL, times_asked INTEGER NOT NULL, ttl_seconds FLOAT, asked_at TIMESTAMP
  WITH TIME ZONE NOT NULL, expires_at TIMESTAMP WITH TIME ZONE, PRIMARY KEY (question_id),
  CONSTRAINT holdover_known_question_status CHECK (status IN ('open', 'answered', 'expired',
  'closed')), FOREIGN KEY(operation_id) REFERENCES holdover_operations (operation_id) );
CREATE UNIQUE INDEX holdover_asked_once ON holdover_questions (operation_id, key) WHERE status =
  'open';
CREATE INDEX holdover_expiring ON holdover_questions (expires_at) WHERE status = 'open';
CREATE INDEX holdover_open ON holdover_questions (asked_at, number, question_id) WHERE status =
  'open';
CREATE INDEX holdover_questions_of ON holdover_questions (operation_id, number);
CREATE TABLE holdover_answers ( question_id TEXT NOT NULL, action TEXT NOT NULL, content TEXT NOT
  NULL, "user" TEXT, by TEXT, answered_at TIMESTAMP WITH TIME ZONE NOT NULL, PRIMARY KEY
  (question_id), FOREIGN KEY(question_id) REFERENCES holdover_questions (question_id) );
CREATE TABLE holdover_inboxes ( question_id TEXT NOT NULL, "user" TEXT NOT NULL, asked_at TIMESTAMP
  WITH TIME ZONE NOT NULL, number INTEGER NOT NULL, PRIMARY KEY (question_id, "user"), FOREIGN
  KEY(question_id) REFERENCES holdover_questions (question_id) );
CREATE INDEX holdover_inbox ON holdover_inboxes ("user", asked_at, number, question_id);
CREATE TABLE holdover_rounds ( call_id TEXT NOT NULL, number INTEGER NOT NULL, token INTEGER NOT
  NULL, sent_at TIMESTAMP WITH TIME ZONE NOT NULL, deadline TIMESTAMP WITH TIME ZONE NOT NULL,
  request TEXT NOT NULL, outcome TEXT, response TEXT, PRIMARY KEY (call_id, number), FOREIGN
  KEY(call_id) REFERENCES holdover_calls (call_id) );
