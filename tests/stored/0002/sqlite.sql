CREATE TABLE holdover_version (version_num VARCHAR(32) PRIMARY KEY);
CREATE TABLE holdover_assistants ( assistant_id TEXT NOT NULL, graph_id TEXT NOT NULL, name TEXT NOT
  NULL, description TEXT, config TEXT NOT NULL, context TEXT NOT NULL, metadata TEXT NOT NULL,
  version INTEGER NOT NULL, user TEXT, created_at DATETIME NOT NULL, updated_at DATETIME NOT NULL,
  PRIMARY KEY (assistant_id) );
CREATE INDEX holdover_assistants_by_creation ON holdover_assistants (created_at, assistant_id);
CREATE TABLE holdover_checkpoints ( number INTEGER NOT NULL, thread_id TEXT NOT NULL, namespace TEXT
  NOT NULL, checkpoint_id TEXT NOT NULL, parent_id TEXT, base_id TEXT NOT NULL, operation_id TEXT
  NOT NULL, body BLOB NOT NULL, PRIMARY KEY (number) );
CREATE UNIQUE INDEX holdover_checkpoint ON holdover_checkpoints (thread_id, namespace,
  checkpoint_id);
CREATE INDEX holdover_checkpoint_order ON holdover_checkpoints (thread_id, namespace, number);
CREATE TABLE holdover_consents ( user TEXT NOT NULL, server TEXT NOT NULL, given_at DATETIME,
  PRIMARY KEY (user, server) );
CREATE TABLE holdover_crons ( cron_id TEXT NOT NULL, assistant_id TEXT NOT NULL, thread_id TEXT,
  user TEXT, schedule TEXT NOT NULL, timezone TEXT, end_time DATETIME, enabled BOOLEAN NOT NULL,
  on_run_completed TEXT, metadata TEXT NOT NULL, payload TEXT NOT NULL, request TEXT NOT NULL,
  is_confidential BOOLEAN NOT NULL, next_run_date DATETIME, created_at DATETIME NOT NULL, updated_at
  DATETIME NOT NULL, PRIMARY KEY (cron_id) );
CREATE INDEX holdover_crons_by_creation ON holdover_crons (created_at, cron_id);
CREATE INDEX holdover_crons_due ON holdover_crons (next_run_date) WHERE enabled;
CREATE INDEX holdover_crons_of ON holdover_crons (assistant_id);
CREATE INDEX holdover_crons_on ON holdover_crons (thread_id) WHERE thread_id IS NOT NULL;
CREATE TABLE holdover_handovers ( number INTEGER NOT NULL, thread TEXT NOT NULL, PRIMARY KEY
  (number) );
CREATE TABLE holdover_keys ( key_id TEXT NOT NULL, hash TEXT NOT NULL, role TEXT NOT NULL, user
  TEXT, name TEXT NOT NULL, created_at DATETIME NOT NULL, revoked_at DATETIME, PRIMARY KEY (key_id),
  CONSTRAINT holdover_key_has_its_user CHECK (role <> 'user' OR "user" IS NOT NULL), UNIQUE (hash) );
CREATE TABLE holdover_leaked_secrets ( thread_id TEXT NOT NULL, digest TEXT NOT NULL, name TEXT NOT
  NULL, value TEXT NOT NULL, PRIMARY KEY (thread_id, digest) );
CREATE TABLE holdover_pieces ( digest TEXT NOT NULL, thread_id TEXT NOT NULL, data BLOB NOT NULL,
  PRIMARY KEY (digest) );
CREATE INDEX holdover_pieces_of ON holdover_pieces (thread_id);
CREATE TABLE holdover_restores ( number INTEGER NOT NULL, restore_id TEXT NOT NULL, at DATETIME NOT
  NULL, last_operation BIGINT NOT NULL, resubmits_until DATETIME, PRIMARY KEY (number) );
CREATE TABLE holdover_schedules ( name TEXT NOT NULL, timing TEXT NOT NULL, since DATETIME NOT NULL,
  last_tick DATETIME, PRIMARY KEY (name, timing) );
CREATE TABLE holdover_server_tasks ( call_id TEXT NOT NULL, round INTEGER NOT NULL, operation_id
  TEXT NOT NULL, server TEXT NOT NULL, task_id TEXT NOT NULL, poll_seconds FLOAT NOT NULL, due_at
  DATETIME NOT NULL, cancels INTEGER NOT NULL, PRIMARY KEY (call_id, round) );
CREATE INDEX holdover_server_tasks_due ON holdover_server_tasks (due_at);
CREATE INDEX holdover_server_tasks_of ON holdover_server_tasks (operation_id);
CREATE TABLE holdover_store_items ( namespace TEXT NOT NULL, "key" TEXT NOT NULL, value BLOB NOT
  NULL, created_at DATETIME NOT NULL, updated_at DATETIME NOT NULL, terms JSON, "indexed" TEXT,
  is_seed BOOLEAN, ttl_seconds FLOAT, expires_at DATETIME, PRIMARY KEY (namespace, "key") );
CREATE INDEX holdover_store_expiring ON holdover_store_items (expires_at) WHERE expires_at IS NOT
  NULL;
CREATE INDEX holdover_store_without_terms ON holdover_store_items (namespace) WHERE terms IS NULL;
CREATE TABLE holdover_store_seeds ( namespace TEXT NOT NULL, "key" TEXT NOT NULL, digest TEXT NOT
  NULL, PRIMARY KEY (namespace, "key") );
CREATE TABLE holdover_stream_batches ( operation_id TEXT NOT NULL, attempt INTEGER NOT NULL,
  last_part INTEGER NOT NULL, after_event INTEGER NOT NULL, parts TEXT NOT NULL, notes TEXT, PRIMARY
  KEY (operation_id, attempt, last_part) );
CREATE TABLE holdover_task_writes ( thread_id TEXT NOT NULL, namespace TEXT NOT NULL, checkpoint_id
  TEXT NOT NULL, task_id TEXT NOT NULL, task_path TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY
  (thread_id, namespace, checkpoint_id, task_id) );
CREATE TABLE holdover_terms ( term TEXT NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (term, owner) )
  WITHOUT ROWID;
CREATE TABLE holdover_threads ( thread TEXT NOT NULL, agent TEXT NOT NULL, user TEXT, PRIMARY KEY
  (thread) );
CREATE TABLE holdover_tickets ( number INTEGER NOT NULL, line TEXT NOT NULL, name TEXT NOT NULL,
  operation_id TEXT, worker_id TEXT, rank INTEGER NOT NULL, PRIMARY KEY (number), UNIQUE (name) );
CREATE INDEX holdover_line ON holdover_tickets (line, rank, number);
CREATE INDEX holdover_tickets_of ON holdover_tickets (worker_id) WHERE worker_id IS NOT NULL;
CREATE INDEX holdover_waiting_in ON holdover_tickets (line, rank, number) WHERE rank > 0;
CREATE TABLE holdover_tokens ( name TEXT NOT NULL, user TEXT, sealed BLOB NOT NULL, expires_at
  DATETIME, PRIMARY KEY (name) );
CREATE INDEX ix_holdover_tokens_expires_at ON holdover_tokens (expires_at);
CREATE TABLE holdover_wakeups ( number INTEGER NOT NULL, parent TEXT NOT NULL, child_id TEXT NOT
  NULL, PRIMARY KEY (number) );
CREATE TABLE holdover_workers ( worker_id TEXT NOT NULL, name TEXT NOT NULL, host TEXT NOT NULL, pid
  INTEGER NOT NULL, agents TEXT NOT NULL, concurrency INTEGER NOT NULL, status TEXT NOT NULL,
  holds_lock BOOLEAN NOT NULL, started_at DATETIME NOT NULL, seen_at DATETIME NOT NULL,
  lease_ends_at DATETIME NOT NULL, PRIMARY KEY (worker_id) );
CREATE INDEX holdover_alive ON holdover_workers (worker_id) WHERE status = 'alive';
CREATE TABLE holdover_api_threads ( thread TEXT NOT NULL, thread_id TEXT, metadata TEXT NOT NULL,
  resting_status TEXT NOT NULL, is_temporary BOOLEAN NOT NULL, created_at DATETIME NOT NULL,
  updated_at DATETIME NOT NULL, state_updated_at DATETIME NOT NULL, ttl_minutes FLOAT, ttl_strategy
  TEXT, check_at DATETIME, PRIMARY KEY (thread), FOREIGN KEY(thread) REFERENCES holdover_threads
  (thread), UNIQUE (thread_id) );
CREATE INDEX holdover_threads_by_change ON holdover_api_threads (updated_at, thread) WHERE thread_id
  IS NOT NULL AND NOT is_temporary;
CREATE INDEX holdover_threads_by_creation ON holdover_api_threads (created_at, thread) WHERE
  thread_id IS NOT NULL AND NOT is_temporary;
CREATE INDEX holdover_threads_by_state ON holdover_api_threads (state_updated_at, thread) WHERE
  thread_id IS NOT NULL AND NOT is_temporary;
CREATE INDEX holdover_threads_stopped ON holdover_api_threads (resting_status) WHERE resting_status
  <> 'idle';
CREATE INDEX holdover_threads_to_check ON holdover_api_threads (check_at) WHERE check_at IS NOT NULL;
CREATE TABLE holdover_assistant_versions ( assistant_id TEXT NOT NULL, version INTEGER NOT NULL,
  graph_id TEXT NOT NULL, name TEXT NOT NULL, description TEXT, config TEXT NOT NULL, context TEXT
  NOT NULL, metadata TEXT NOT NULL, created_at DATETIME NOT NULL, PRIMARY KEY (assistant_id,
  version), FOREIGN KEY(assistant_id) REFERENCES holdover_assistants (assistant_id) );
CREATE TABLE holdover_operations ( number INTEGER NOT NULL, operation_id TEXT NOT NULL, agent TEXT
  NOT NULL, user TEXT, thread TEXT, thread_id TEXT NOT NULL, digest TEXT NOT NULL, status TEXT NOT
  NULL, queue TEXT NOT NULL, due_at DATETIME, published_at DATETIME, start_at DATETIME, deadline
  DATETIME, tickets TEXT, token INTEGER NOT NULL, resumed_token INTEGER NOT NULL, worker_id TEXT,
  event_count INTEGER NOT NULL, deaths INTEGER NOT NULL, failures INTEGER NOT NULL, failing_since
  DATETIME, model_calls INTEGER NOT NULL, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT
  NULL, result TEXT, error TEXT, created_at DATETIME NOT NULL, updated_at DATETIME NOT NULL,
  pruned_at DATETIME, pruning_waits_for TEXT, waiting_for TEXT, wake_at DATETIME, parent TEXT, depth
  INTEGER, child_count INTEGER, ended_with_parent BOOLEAN, open_runs TEXT, PRIMARY KEY (number),
  CONSTRAINT holdover_known_status CHECK (status IN ('queued', 'running', 'waiting_for_input',
  'waiting', 'completed', 'failed', 'cancelled', 'expired')), CONSTRAINT holdover_running_is_leased
  CHECK ((status = 'running') = (worker_id IS NOT NULL)), CONSTRAINT holdover_due_is_queued CHECK
  (status = 'queued' OR due_at IS NULL), CONSTRAINT holdover_pruned_is_finished CHECK (pruned_at IS
  NULL OR NOT status IN ('queued', 'running', 'waiting_for_input', 'waiting')), UNIQUE
  (operation_id), FOREIGN KEY(thread) REFERENCES holdover_threads (thread) );
CREATE INDEX holdover_by_agent ON holdover_operations (agent, status, number);
CREATE INDEX holdover_by_change ON holdover_operations (updated_at);
CREATE INDEX holdover_by_status ON holdover_operations (status, number);
CREATE INDEX holdover_by_user ON holdover_operations (user, status, number) WHERE "user" IS NOT NULL;
CREATE INDEX holdover_children ON holdover_operations (parent, number) WHERE parent IS NOT NULL;
CREATE INDEX holdover_deadlines ON holdover_operations (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX holdover_due ON holdover_operations (queue, published_at, due_at) WHERE due_at IS NOT
  NULL;
CREATE INDEX holdover_leased ON holdover_operations (worker_id) WHERE worker_id IS NOT NULL;
CREATE INDEX holdover_on_thread ON holdover_operations (thread, number) WHERE thread IS NOT NULL;
CREATE UNIQUE INDEX holdover_one_at_a_time ON holdover_operations (thread) WHERE thread IS NOT NULL
  AND status IN ('running', 'waiting_for_input', 'waiting');
CREATE INDEX holdover_prunable ON holdover_operations (updated_at, number) WHERE status NOT IN
  ('queued', 'running', 'waiting_for_input', 'waiting') AND pruned_at IS NULL AND pruning_waits_for
  IS NULL;
CREATE INDEX holdover_pruning_waits ON holdover_operations (pruning_waits_for, thread) WHERE
  pruning_waits_for IS NOT NULL;
CREATE INDEX holdover_unfinished_on_thread ON holdover_operations (thread, number) WHERE thread IS
  NOT NULL AND status IN ('queued', 'running', 'waiting_for_input', 'waiting');
CREATE INDEX holdover_unpruned_on_thread ON holdover_operations (thread, created_at) WHERE thread IS
  NOT NULL AND pruned_at IS NULL;
CREATE INDEX holdover_waking ON holdover_operations (wake_at) WHERE wake_at IS NOT NULL;
CREATE TABLE holdover_pruned_threads ( thread TEXT NOT NULL, PRIMARY KEY (thread), FOREIGN
  KEY(thread) REFERENCES holdover_threads (thread) );
CREATE TABLE holdover_sessions ( hash TEXT NOT NULL, kind TEXT NOT NULL, role TEXT NOT NULL, user
  TEXT, name TEXT NOT NULL, key_id TEXT, expires_at DATETIME NOT NULL, PRIMARY KEY (hash),
  CONSTRAINT holdover_session_has_its_user CHECK (role <> 'user' OR "user" IS NOT NULL), FOREIGN
  KEY(key_id) REFERENCES holdover_keys (key_id) );
CREATE INDEX ix_holdover_sessions_expires_at ON holdover_sessions (expires_at);
CREATE TABLE holdover_store_vectors ( namespace TEXT NOT NULL, "key" TEXT NOT NULL, index_name TEXT
  NOT NULL, number INTEGER NOT NULL, embedding BLOB, PRIMARY KEY (namespace, "key", index_name,
  number), FOREIGN KEY(namespace, "key") REFERENCES holdover_store_items (namespace, "key") ON
  DELETE CASCADE );
CREATE TABLE holdover_attempts ( operation_id TEXT NOT NULL, token INTEGER NOT NULL, task_id TEXT,
  started_at DATETIME NOT NULL, PRIMARY KEY (operation_id, token), FOREIGN KEY(operation_id)
  REFERENCES holdover_operations (operation_id) );
CREATE TABLE holdover_awaited_children ( operation_id TEXT NOT NULL, "key" TEXT NOT NULL, child_id
  TEXT NOT NULL, PRIMARY KEY (operation_id, "key", child_id), FOREIGN KEY(operation_id) REFERENCES
  holdover_operations (operation_id) );
CREATE INDEX holdover_awaited_child ON holdover_awaited_children (child_id, operation_id);
CREATE TABLE holdover_calls ( call_id TEXT NOT NULL, operation_id TEXT NOT NULL, place TEXT NOT
  NULL, name TEXT NOT NULL, arguments TEXT NOT NULL, safety TEXT NOT NULL, result TEXT,
  origin_operation_id TEXT, origin_call_id TEXT, PRIMARY KEY (call_id), FOREIGN KEY(operation_id)
  REFERENCES holdover_operations (operation_id) );
CREATE INDEX holdover_calls_of ON holdover_calls (operation_id);
CREATE INDEX holdover_inherited ON holdover_calls (origin_call_id) WHERE origin_call_id IS NOT NULL;
CREATE TABLE holdover_events ( operation_id TEXT NOT NULL, number INTEGER NOT NULL, at DATETIME NOT
  NULL, kind TEXT NOT NULL, data TEXT NOT NULL, PRIMARY KEY (operation_id, number), FOREIGN
  KEY(operation_id) REFERENCES holdover_operations (operation_id) );
CREATE TABLE holdover_forks ( operation_id TEXT NOT NULL, thread_id TEXT NOT NULL, forked_from TEXT
  NOT NULL, source_id TEXT NOT NULL, step INTEGER NOT NULL, reaches_back_to BIGINT NOT NULL,
  checkpoint_id TEXT, copy_id TEXT, takes_input BOOLEAN NOT NULL, fresh_reads BOOLEAN NOT NULL,
  PRIMARY KEY (operation_id), FOREIGN KEY(operation_id) REFERENCES holdover_operations
  (operation_id) );
CREATE INDEX holdover_forks_on ON holdover_forks (thread_id);
CREATE TABLE holdover_inputs ( operation_id TEXT NOT NULL, input TEXT NOT NULL, context TEXT,
  traceparent TEXT, stream BOOLEAN, has_unrecorded_calls BOOLEAN, run_settings TEXT, PRIMARY KEY
  (operation_id), FOREIGN KEY(operation_id) REFERENCES holdover_operations (operation_id) );
CREATE TABLE holdover_labels ( label TEXT NOT NULL, number BIGINT NOT NULL, PRIMARY KEY (label,
  number), FOREIGN KEY(number) REFERENCES holdover_operations (number) );
CREATE INDEX holdover_labels_of ON holdover_labels (number);
CREATE TABLE holdover_outbox ( delivery_id TEXT NOT NULL, webhook TEXT NOT NULL, operation_id TEXT
  NOT NULL, number INTEGER NOT NULL, tries INTEGER NOT NULL, due_at DATETIME NOT NULL, PRIMARY KEY
  (delivery_id), FOREIGN KEY(operation_id) REFERENCES holdover_operations (operation_id) );
CREATE INDEX holdover_outbox_of ON holdover_outbox (operation_id);
CREATE INDEX holdover_to_deliver ON holdover_outbox (webhook, due_at);
CREATE TABLE holdover_questions ( question_id TEXT NOT NULL, operation_id TEXT NOT NULL, number
  INTEGER NOT NULL, "key" TEXT NOT NULL, request_type TEXT NOT NULL, ask TEXT NOT NULL,
  checkpoint_id TEXT, status TEXT NOT NULL, times_asked INTEGER NOT NULL, ttl_seconds FLOAT,
  asked_at DATETIME NOT NULL, expires_at DATETIME, PRIMARY KEY (question_id), CONSTRAINT
  holdover_known_question_status CHECK (status IN ('open', 'answered', 'expired', 'closed')),
  FOREIGN KEY(operation_id) REFERENCES holdover_operations (operation_id) );
CREATE UNIQUE INDEX holdover_asked_once ON holdover_questions (operation_id, "key") WHERE status =
  'open';
CREATE INDEX holdover_expiring ON holdover_questions (expires_at) WHERE status = 'open';
CREATE INDEX holdover_open ON holdover_questions (asked_at, number, question_id) WHERE status =
  'open';
CREATE INDEX holdover_questions_of ON holdover_questions (operation_id, number);
CREATE TABLE holdover_replies ( operation_id TEXT NOT NULL, number INTEGER NOT NULL, body BLOB NOT
  NULL, PRIMARY KEY (operation_id, number), FOREIGN KEY(operation_id) REFERENCES holdover_operations
  (operation_id) );
CREATE TABLE holdover_runs ( run_id TEXT NOT NULL, thread TEXT NOT NULL, operation_id TEXT NOT NULL,
  assistant_id TEXT NOT NULL, metadata TEXT NOT NULL, kwargs TEXT NOT NULL, multitask_strategy TEXT
  NOT NULL, after_event INTEGER NOT NULL, after_token INTEGER NOT NULL, after_checkpoint INTEGER,
  last_event INTEGER, final_status TEXT, question_keys TEXT, cancel_reason TEXT, is_hidden BOOLEAN
  NOT NULL, created_at DATETIME NOT NULL, updated_at DATETIME NOT NULL, PRIMARY KEY (run_id),
  FOREIGN KEY(thread) REFERENCES holdover_api_threads (thread), FOREIGN KEY(operation_id) REFERENCES
  holdover_operations (operation_id) );
CREATE INDEX holdover_runs_of ON holdover_runs (operation_id, after_event);
CREATE INDEX holdover_runs_on ON holdover_runs (thread, created_at);
CREATE TABLE holdover_signals ( operation_id TEXT NOT NULL, number INTEGER NOT NULL, "key" TEXT NOT
  NULL, name TEXT NOT NULL, data TEXT NOT NULL, sent_at DATETIME NOT NULL, taken_in TEXT, PRIMARY
  KEY (operation_id, number), FOREIGN KEY(operation_id) REFERENCES holdover_operations
  (operation_id) );
CREATE INDEX holdover_kept_signals ON holdover_signals (operation_id, name, number) WHERE taken_in
  IS NULL;
CREATE UNIQUE INDEX holdover_signal_keys ON holdover_signals (operation_id, "key");
CREATE TABLE holdover_streams ( operation_id TEXT NOT NULL, check_at DATETIME NOT NULL, PRIMARY KEY
  (operation_id), FOREIGN KEY(operation_id) REFERENCES holdover_operations (operation_id) );
CREATE INDEX holdover_streams_to_check ON holdover_streams (check_at);
CREATE TABLE holdover_waits ( operation_id TEXT NOT NULL, "key" TEXT NOT NULL, until DATETIME,
  outcome TEXT, PRIMARY KEY (operation_id, "key"), FOREIGN KEY(operation_id) REFERENCES
  holdover_operations (operation_id) );
CREATE TABLE holdover_answers ( question_id TEXT NOT NULL, action TEXT NOT NULL, content TEXT NOT
  NULL, user TEXT, "by" TEXT, answered_at DATETIME NOT NULL, PRIMARY KEY (question_id), FOREIGN
  KEY(question_id) REFERENCES holdover_questions (question_id) );
CREATE TABLE holdover_inboxes ( question_id TEXT NOT NULL, user TEXT NOT NULL, asked_at DATETIME NOT
  NULL, number INTEGER NOT NULL, PRIMARY KEY (question_id, user), FOREIGN KEY(question_id)
  REFERENCES holdover_questions (question_id) );
CREATE INDEX holdover_inbox ON holdover_inboxes (user, asked_at, number, question_id);
CREATE TABLE holdover_rounds ( call_id TEXT NOT NULL, number INTEGER NOT NULL, token INTEGER NOT
  NULL, sent_at DATETIME NOT NULL, deadline DATETIME NOT NULL, request TEXT NOT NULL, outcome TEXT,
  response TEXT, PRIMARY KEY (call_id, number), FOREIGN KEY(call_id) REFERENCES holdover_calls
  (call_id) );
