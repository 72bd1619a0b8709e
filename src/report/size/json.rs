//! The size report as JSON, which `docs/size.md` describes.

use serde_json::{Value, json};

use super::{Chain, Group, Kind, Link, Report, Row};

impl Report {
    pub fn json(&self) -> Value {
        let groups = |groups: Vec<Group<'_>>| {
            Value::from_iter(groups.iter().map(|it| json!({"name": it.name, "bytes": it.bytes})))
        };
        json!({
            "bytes": self.bytes,
            "sections": groups(self.sections()),
            "namespaces": groups(self.namespaces()),
            "rows": Value::from_iter(self.rows.iter().map(row)),
        })
    }
}

fn row(row: &Row) -> Value {
    let kind = match row.kind {
        Kind::Function => "function",
        Kind::Data => "data",
        Kind::Section => "section",
    };
    let mut value = json!({
        "kind": kind,
        "name": row.name,
        "bytes": row.bytes,
        "section": row.section,
        "module": row.module,
    });
    if let Some(entity) = &row.entity {
        value["index"] = json!(entity.index);
        value["symbol"] = json!(entity.symbol);
        value["namespace"] = json!(entity.namespace);
        value["retained"] = json!(entity.retained);
    }
    value
}

impl Chain {
    pub fn json(&self) -> Value {
        let link = |link: &Link| json!({"relation": link.relation, "name": link.name});
        json!({
            "name": self.name,
            "module": self.module,
            "bytes": self.bytes,
            "retained": self.retained,
            "chain": Value::from_iter(self.links.iter().map(link)),
            "also_kept_by": self.others,
        })
    }
}
