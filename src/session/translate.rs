//! One era's messages in the other's words. Everything here works on what the engine has cleared.

use super::Outgoing;
use super::greeting::info_of;
use super::logs::Level;
use super::parties::Declared;
use crate::engine::Cleared;
use crate::frame::{Json, OwnedFrame, Splice, Surrogates, quoted};
use crate::mcp::{Era, Method, Revision, code, compose, meta};

type Change<'a> = (&'a str, Option<&'a [u8]>);

const MODERN_META: [&str; 4] =
    [meta::PROTOCOL_VERSION, meta::CLIENT_CAPABILITIES, meta::CLIENT_INFO, meta::LOG_LEVEL];
const COMPLETE: Change<'_> = ("resultType", Some(br#""complete""#));
/// A legacy server promises nothing about how long a result holds, or for whom.
const NOT_CACHEABLE: [Change<'_>; 2] = [("ttlMs", Some(b"0")), PRIVATE];
const PRIVATE: Change<'_> = ("cacheScope", Some(br#""private""#));
const WITHOUT_MODERN_MEMBERS: [Change<'_>; 3] =
    [("resultType", None), ("ttlMs", None), ("cacheScope", None)];

/// What a modern request says in `_meta` where a legacy client said it once.
pub(super) struct Envelope {
    pub(super) capabilities: Vec<u8>,
    pub(super) info: String,
    pub(super) level: Option<Level>,
}

/// `initialize` comes before any revision is agreed.
pub(super) fn opening_revision(era: Era) -> Option<Revision> {
    (era == Era::Modern).then_some(Revision::LATEST)
}

pub(super) fn initialize_params(Declared { capabilities, info, .. }: &Declared) -> String {
    let version = Revision::LATEST_LEGACY.name();
    format!(
        r#"{{"protocolVersion":"{version}","capabilities":{capabilities},"clientInfo":{info}}}"#
    )
}

pub(super) fn discover_params(declared: &Declared) -> String {
    format!("{{{}}}", meta_member(declared))
}

pub(super) fn meta_member(Declared { capabilities, info, .. }: &Declared) -> String {
    let [version_key, capabilities_key, info_key, _] = MODERN_META;
    let version = Revision::LATEST.name();
    format!(
        r#""_meta":{{"{version_key}":"{version}","{capabilities_key}":{capabilities},"{info_key}":{info}}}"#
    )
}

pub(super) fn request_for_legacy(cleared: Cleared<'_>) -> Outgoing<'static> {
    edit(cleared, |root, splice| {
        let Some(params) = root.get("params") else { return };
        let rest = params
            .get("_meta")
            .filter(|meta| meta.members().any(|(key, _)| !MODERN_META.contains(&key)));
        if let Some(meta) = rest {
            splice.retain_members(meta, |key, _| !MODERN_META.contains(&key));
        }
        splice.retain_members(params, |key, _| match key {
            "_meta" => rest.is_some(),
            other => !matches!(other, "inputResponses" | "requestState" | "task"),
        });
    })
}

pub(super) fn request_for_modern(cleared: Cleared<'_>, envelope: &Envelope) -> Outgoing<'static> {
    let (version, level) =
        (quoted(Revision::LATEST.name()), envelope.level.map(|level| quoted(level.name())));
    let added: [Change<'_>; 4] = [
        (meta::PROTOCOL_VERSION, Some(version.as_bytes())),
        (meta::CLIENT_CAPABILITIES, Some(&envelope.capabilities)),
        (meta::CLIENT_INFO, Some(envelope.info.as_bytes())),
        (meta::LOG_LEVEL, level.as_ref().map(String::as_bytes)),
    ];
    edit(cleared, |root, splice| {
        let params = root.get("params").filter(|params| params.is_object());
        let meta = changed(params.and_then(|params| params.get("_meta")), &added);
        let params = changed(params, &[("_meta", Some(&meta)), ("task", None)]);
        splice.set_members(root, &[("params", Some(&params))]);
    })
}

pub(super) fn reply_for_modern(
    cleared: Cleared<'_>,
    method: Method,
    server_info: Option<&str>,
) -> Outgoing<'static> {
    edit(cleared, |root, splice| {
        if let Some(written) = root.dig(&["error", "code"]) {
            match written.as_i64() {
                Some(code::RESOURCE_NOT_FOUND) => {
                    splice.replace(written.span(), code::INVALID_PARAMS.to_string().as_bytes())
                }
                Some(code::URL_ELICITATION_REQUIRED) => {
                    splice.replace(written.span(), code::INTERNAL_ERROR.to_string().as_bytes())
                }
                _ => {}
            }
        }
        let Some(result) = root.get("result") else { return };
        let meta = server_info.map(|info| {
            changed(result.get("_meta"), &[(meta::SERVER_INFO, Some(info.as_bytes()))])
        });
        let mut changes = vec![COMPLETE];
        changes.extend(meta.as_deref().map(|meta| ("_meta", Some(meta))));
        changes.extend(NOT_CACHEABLE.into_iter().filter(|_| method.has_cache_hints()));
        splice.set_members(result, &changes);
        for tool in tools_of(result, method) {
            splice.set_members(tool, &[("execution", None)]);
        }
    })
}

/// Legacy clients accept only objects as structured content and as its schema. The same data is in
/// `content` as text, or is put there.
pub(super) fn reply_for_legacy(cleared: Cleared<'_>, method: Method) -> Outgoing<'static> {
    edit(cleared, |root, splice| {
        let Some(result) = root.get("result") else { return };
        let structured = result.get("structuredContent").filter(|value| !value.is_object());
        let text = structured.filter(|_| result.get("content").is_none_or(Json::is_empty));
        let content = text
            .map(|value| format!(r#"[{{"type":"text","text":{}}}]"#, quoted(&value.to_string())));
        let mut changes = WITHOUT_MODERN_MEMBERS.to_vec();
        changes.extend(structured.map(|_| ("structuredContent", None)));
        changes.extend(content.as_ref().map(|content| ("content", Some(content.as_bytes()))));
        splice.set_members(result, &changes);
        for tool in tools_of(result, method) {
            splice.retain_members(tool, |key, value| {
                key != "outputSchema" || value.str_at("type") == Some("object")
            });
        }
    })
}

/// The tool list depends on the caller's policy, so no cache may give it to another caller.
pub(super) fn private_list(cleared: Cleared<'_>) -> Outgoing<'static> {
    edit(cleared, |root, splice| {
        if let Some(result) = root.get("result").filter(|result| result.get("cacheScope").is_some())
        {
            splice.set_members(result, &[PRIVATE]);
        }
    })
}

/// An `initialize` or `server/discover` result as the one that `revision` has.
pub(super) fn greeting_as(cleared: Cleared<'_>, revision: Revision) -> Outgoing<'static> {
    edit(cleared, |root, splice| {
        let Some(result) = root.get("result") else { return };
        let info = info_of(result)
            .map_or_else(|| compose::own_info().to_string(), |info| info.to_string());
        let (version, info) = (quoted(revision.name()), Some(info.as_bytes()));
        let versions = format!("[{version}]");
        let meta = changed(result.get("_meta"), &[(meta::SERVER_INFO, info)]);
        let changes: Vec<Change<'_>> = match revision.era() {
            Era::Legacy => {
                let own = [
                    ("protocolVersion", Some(version.as_bytes())),
                    ("serverInfo", info),
                    ("supportedVersions", None),
                ];
                [&own[..], &WITHOUT_MODERN_MEMBERS].concat()
            }
            Era::Modern => {
                let own = [
                    ("supportedVersions", Some(versions.as_bytes())),
                    ("_meta", Some(&meta[..])),
                    COMPLETE,
                ];
                [&own[..], &NOT_CACHEABLE, &[("protocolVersion", None), ("serverInfo", None)]]
                    .concat()
            }
        };
        splice.set_members(result, &changes);
    })
}

/// A change notification for the subscription with the JSON id `subscription`, or for none.
pub(super) fn for_subscription(
    cleared: Cleared<'_>,
    subscription: Option<&[u8]>,
) -> Outgoing<'static> {
    edit(cleared, |root, splice| {
        let params = root.get("params");
        let meta = changed(
            params.and_then(|params| params.get("_meta")),
            &[(meta::SUBSCRIPTION_ID, subscription)],
        );
        let params = changed(params, &[("_meta", Some(&meta[..]).filter(|meta| *meta != b"{}"))]);
        splice.set_members(root, &[("params", Some(&params))]);
    })
}

/// A copy of `object` with `changes`; of an empty object if there is none.
pub(super) fn changed(object: Option<Json<'_>>, changes: &[Change<'_>]) -> Vec<u8> {
    let Some(object) = object.filter(|object| object.is_object()) else {
        let members = changes
            .iter()
            .filter_map(|(name, json)| Some([quoted(name).as_bytes(), b":", (*json)?].concat()));
        return [b"{", &members.collect::<Vec<_>>().join(&b',')[..], b"}"].concat();
    };
    let mut splice = Splice::default();
    splice.set_members(object, changes);
    splice.apply(object)
}

/// The cleared message with the engine's edits made, to be read or edited further.
pub(super) fn settled(cleared: Cleared<'_>) -> Result<OwnedFrame, Vec<u8>> {
    OwnedFrame::scan_or_return(Outgoing::Judged(cleared).into_bytes(), Surrogates::Replace)
        .map_err(|(_, bytes)| bytes)
}

fn edit(cleared: Cleared<'_>, change: impl FnOnce(Json<'_>, &mut Splice)) -> Outgoing<'static> {
    Outgoing::Composed(settled(cleared).map_or_else(std::convert::identity, |frame| {
        let mut splice = Splice::default();
        change(frame.root(), &mut splice);
        splice.apply(frame.root())
    }))
}

fn tools_of(result: Json<'_>, method: Method) -> impl Iterator<Item = Json<'_>> {
    result.get("tools").filter(|_| method == Method::ListTools).into_iter().flat_map(Json::items)
}
