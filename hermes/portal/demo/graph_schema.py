"""The part of code-review-graph's schema that the portal reads, for the demo and the tests."""

SCHEMA = """
CREATE TABLE metadata (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY, kind TEXT, name TEXT, qualified_name TEXT UNIQUE, file_path TEXT,
    line_start INTEGER, line_end INTEGER, language TEXT, signature TEXT, docstring TEXT,
    community_id INTEGER
);
CREATE TABLE edges (
    id INTEGER PRIMARY KEY, kind TEXT, source_qualified TEXT, target_qualified TEXT,
    file_path TEXT, line INTEGER
);
CREATE TABLE flows (
    id INTEGER PRIMARY KEY, name TEXT, entry_point_id INTEGER, depth INTEGER, node_count INTEGER,
    file_count INTEGER, criticality REAL
);
CREATE TABLE flow_memberships (
    flow_id INTEGER, node_id INTEGER, position INTEGER, PRIMARY KEY (flow_id, node_id)
);
CREATE TABLE communities (
    id INTEGER PRIMARY KEY, name TEXT, size INTEGER, cohesion REAL, dominant_language TEXT,
    description TEXT
);
CREATE TABLE community_summaries (community_id INTEGER PRIMARY KEY, key_symbols TEXT);
CREATE TABLE risk_index (
    node_id INTEGER PRIMARY KEY, qualified_name TEXT, risk_score REAL, caller_count INTEGER,
    test_coverage TEXT, security_relevant INTEGER, last_computed TEXT
);
CREATE VIRTUAL TABLE nodes_fts USING fts5(
    name, qualified_name, signature, docstring, content = nodes, tokenize = 'porter unicode61'
);
CREATE INDEX idx_nodes_kind ON nodes (kind);
CREATE INDEX idx_nodes_community ON nodes (community_id);
CREATE INDEX idx_edges_kind ON edges (kind);
CREATE INDEX idx_edges_source ON edges (source_qualified);
CREATE INDEX idx_edges_target ON edges (target_qualified);
CREATE INDEX idx_flow_memberships_node ON flow_memberships (node_id);
"""
