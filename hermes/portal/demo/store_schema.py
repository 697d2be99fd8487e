"""The tables of a `state.db`, with the columns that the portal reads."""

SCHEMA = """
CREATE TABLE schema_version (version INTEGER);
INSERT INTO schema_version VALUES (22);
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, source TEXT, title TEXT, model TEXT, model_config TEXT, session_key TEXT,
    parent_session_id TEXT, started_at REAL, ended_at REAL, end_reason TEXT, cwd TEXT,
    user_id TEXT, origin_json TEXT, git_branch TEXT, system_prompt TEXT, archived INTEGER DEFAULT 0,
    message_count INTEGER DEFAULT 0, tool_call_count INTEGER DEFAULT 0,
    api_call_count INTEGER DEFAULT 0,
    input_tokens INTEGER DEFAULT 0, output_tokens INTEGER DEFAULT 0,
    cache_read_tokens INTEGER DEFAULT 0, cache_write_tokens INTEGER DEFAULT 0,
    reasoning_tokens INTEGER DEFAULT 0, billing_provider TEXT, billing_mode TEXT,
    billing_base_url TEXT,
    estimated_cost_usd REAL, actual_cost_usd REAL, cost_status TEXT
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, role TEXT, content TEXT, timestamp REAL,
    tool_calls TEXT, tool_call_id TEXT, tool_name TEXT, reasoning TEXT, reasoning_content TEXT,
    active INTEGER DEFAULT 1, compacted INTEGER DEFAULT 0
);
CREATE INDEX messages_by_session ON messages (session_id, timestamp);
CREATE TABLE session_model_usage (
    session_id TEXT, model TEXT, billing_provider TEXT DEFAULT '', billing_mode TEXT DEFAULT '',
    task TEXT DEFAULT '', api_call_count INTEGER DEFAULT 0, input_tokens INTEGER DEFAULT 0,
    output_tokens INTEGER DEFAULT 0, cache_read_tokens INTEGER DEFAULT 0,
    cache_write_tokens INTEGER DEFAULT 0, reasoning_tokens INTEGER DEFAULT 0,
    estimated_cost_usd REAL DEFAULT 0, actual_cost_usd REAL DEFAULT 0, cost_status TEXT,
    billing_base_url TEXT DEFAULT '', first_seen REAL, last_seen REAL
);
CREATE INDEX usage_by_session ON session_model_usage (session_id);
CREATE VIRTUAL TABLE messages_fts USING fts5 (content);
"""
# SQLite has this tokenizer from 3.34 on.
TRIGRAMS = "CREATE VIRTUAL TABLE messages_fts_trigram USING fts5 (content, tokenize = 'trigram');"

# What both search indexes hold for a row of `messages`.
SEARCHED = "ifnull(content, '') || ' ' || ifnull(tool_name, '') || ' ' || ifnull(tool_calls, '')"
