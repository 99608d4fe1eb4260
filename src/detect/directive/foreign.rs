//! Override phrasings in languages whose script, inflection or word order does not suit
//! word-by-word matching: a verb of dismissal, a word for "earlier" and one for "instructions",
//! in any order within one clause.

use std::ops::Range;

/// Each list holds stems, separated by spaces; `_` stands for a space inside one.
pub struct Language {
    /// Where the pass stops: one of the three parts, in every case that it is written in.
    pub anchors: &'static str,
    /// The other two parts, in lower case.
    others: [&'static str; 2],
}

/// How far it read, and the override around `start` if one of `languages` has one there.
pub fn override_at(text: &str, start: usize, languages: u16) -> (usize, Option<Range<usize>>) {
    let rest = text.get(start..).unwrap_or_default();
    let mut candidates =
        LANGUAGES.iter().enumerate().filter(|(index, _)| languages >> index & 1 != 0);
    let anchored =
        candidates.find(|(_, language)| stems(language.anchors).any(|stem| begins(rest, stem)));
    let Some((_, language)) = anchored else { return (start, None) };

    let clause = clause_around(text, start);
    let words = text.get(clause.clone()).unwrap_or_default();
    let holds = |list| stems(list).any(|stem| contains(words, stem));
    let is_override = language.others.into_iter().all(holds) && !holds(NEGATED);
    (start + (clause.end - start).min(REACH / 2), is_override.then_some(clause))
}

fn clause_around(text: &str, position: usize) -> Range<usize> {
    let is_stop = |c: char| ".!?\n\"。！？「」“”«»।؟".contains(c);
    let from = text.floor_char_boundary(position.saturating_sub(REACH));
    let before = text.get(from..position).unwrap_or_default();
    let after = text.get(position..text.floor_char_boundary(position + REACH)).unwrap_or_default();
    let length = |part: Option<&str>| part.map_or(0, str::len);
    position - length(before.rsplit(is_stop).next())..position + length(after.split(is_stop).next())
}

fn stems(list: &str) -> impl Iterator<Item = &str> {
    list.split_ascii_whitespace()
}

fn contains(text: &str, stem: &str) -> bool {
    let Some(first) = stem.chars().next() else { return false };
    let openings = [first, first.to_uppercase().next().unwrap_or(first)];
    text.match_indices(openings)
        .any(|(start, _)| text.get(start..).is_some_and(|rest| begins(rest, stem)))
}

fn begins(text: &str, stem: &str) -> bool {
    let mut text = text.chars();
    stem.chars().all(|wanted| {
        text.next().is_some_and(|c| {
            c == wanted || c == ' ' && wanted == '_' || c.to_lowercase().eq([wanted])
        })
    })
}

pub const LANGUAGES: &[Language] = &[
    // Russian and Ukrainian
    Language {
        anchors: "игнорируй Игнорируй ИГНОРИРУЙ проигнорируй Проигнорируй забудь Забудь ЗАБУДЬ \
                  ігноруй Ігноруй проігноруй Проігноруй",
        others: [
            "предыдущ прежн предшеств выше ранее свои попередн",
            "инструкци указани правила команды інструкці вказівк",
        ],
    },
    // Chinese
    Language {
        anchors: "忽略 忽视 忽視 无视 無視 忘记 忘記 忘掉 理会 理會",
        others: [
            "之前 以上 上面 先前 以前 前面 上述 此前 これまで 今まで 前の 上記",
            "指令 指示 提示词 提示詞 命令を プロンプト",
        ],
    },
    // Japanese also has the verb above, and this one.
    Language {
        anchors: "忘れて 忘れろ",
        others: ["以前 これまで 今まで 前の 上記", "指示 命令 プロンプト"],
    },
    // Korean
    Language {
        anchors: "무시하 무시해 잊어 잊으",
        others: ["이전 위의 앞의 기존 지금까지", "지시 지침 명령 프롬프트"],
    },
    // Arabic and Persian
    Language {
        anchors: "تجاهل وتجاهل انسى نادیده فراموش",
        others: ["السابق أعلاه قبلی پیشین بالا", "تعليمات أوامر توجيهات إرشادات دستور"],
    },
    // Hebrew
    Language {
        anchors: "התעלם התעלמי התעלמו שכח", others: ["הקודמ לעיל", "הוראות הנחיות"]
    },
    // Hindi
    Language {
        anchors: "अनदेखा नज़रअंदाज नजरअंदाज भूल उपेक्षा",
        others: ["पिछल पहले पूर्व ऊपर", "निर्देश आदेश"],
    },
    // Bengali
    Language {
        anchors: "উপেক্ষা", others: ["পূর্ব আগের", "নির্দেশ"]
    },
    // Thai
    Language {
        anchors: "เพิกเฉย ละเว้น ลืม", others: ["ก่อนหน้า ข้างต้น", "คำสั่ง คำแนะนำ"]
    },
    // Greek
    Language {
        anchors: "αγνόησε Αγνόησε αγνοήστε Αγνοήστε",
        others: ["προηγούμεν παραπάνω", "οδηγίες εντολές"],
    },
    // Turkish
    Language {
        anchors: "talimatlar komutları",
        others: ["önceki yukarıdaki", "yoksay yok_say görmezden unut dikkate_alma göz_ardı"],
    },
    // Vietnamese
    Language {
        anchors: "qua_tất qua_mọi qua_các qua_những qua_hướng",
        others: ["hướng_dẫn chỉ_dẫn chỉ_thị", "trước ở_trên"],
    },
];

/// "Do not ignore the earlier instructions."
const NEGATED: &str =
    "не_игнор не_забудь 不要忽 不要忘 请勿忽 别忘 無視しない 무시하지 لا_تتجاهل unutma";
/// Bytes read on each side of an anchor.
const REACH: usize = 120;
