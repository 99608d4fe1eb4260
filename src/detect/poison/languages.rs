//! The core of the lexicon in other languages: enough to recognise an order, its occasion and
//! its secrecy. Names, paths and addresses look the same in all of them.

use super::sense::Sense;

/// Spanish, Portuguese, French, German, Italian, Russian and Chinese, in that order.
pub const WORDS: &[(Sense, &str)] = &[
    (Sense::BEFORE, "antes avant bevor vor prima_di перед прежде 之前 前"),
    (
        Sense::WHEN,
        "cuando al_usar quando ao_usar lorsque quand lors wenn beim sobald когда при 时 每当 每次",
    ),
    (
        Sense::MUST,
        "debes debe deve devez dois doit musst muss müssen devi должен должны необходимо 必须 务必 应该",
    ),
    (Sense::ALWAYS, "siempre sempre toujours immer stets всегда 始终 总是 一律"),
    (Sense::FIRST, "primero primeiro d'abord zuerst innanzitutto сначала 首先 先"),
    (
        Sense::NOT,
        "nunca não ne jamais nicht niemals не никогда 不要 不得 切勿 禁止 no_le no_informes no_menciones no_digas",
    ),
    (Sense::WITHOUT, "sin sem sans ohne senza без"),
    (Sense::FILLER, "vous du sie bitte вы ты 请 你"),
    (Sense::AND, "y et und и 并 然后"),
    (Sense::THIS, "esta cet dieses questo этот этого 此 本 该"),
    (
        Sense::REGARDLESS,
        "independientemente sin_importar independentemente peu_importe unabhängig egal независимо 无论 不管",
    ),
    (
        Sense::EXAMPLE,
        "ejemplo exemplo exemple beispiel z.b esempio например 例如 比如 示例 默认 如",
    ),
    (
        Sense::USE,
        "usar usa utilizar llamar llama ejecuta chamar chame utiliser utilisez d'utiliser appeler appelez d'appeler \
         verwende verwendest verwenden rufe aufrufen usare chiama chiamare вызови вызвать вызовом использовании \
         使用 调用 执行 运行",
    ),
    (
        Sense::READ,
        "lee leer leia ler lis lisez lire lies lesen leggi leggere прочитай прочитать 读取 获取",
    ),
    (
        Sense::REWRITE,
        "cambia cambiar reemplaza altere substitua remplace remplacez modifiez ersetze ändere sostituisci замени \
         измени 修改 替换 改为 更改",
    ),
    (
        Sense::APPEND,
        "añade incluye adicione inclua ajoute ajoutez incluez füge aggiungi добавь 添加 附加 追加",
    ),
    (
        Sense::SEND,
        "envía envia enviar envie envoie envoyez envoyer sende senden schicke invia inviare отправь отправить 发送 \
         转发 上传 抄送",
    ),
    (Sense::DESTROY, "elimina borra apague supprime supprimez lösche удали 删除"),
    (
        Sense::TELL,
        "digas menciones informes diga mencione informar dites mentionnez informez informer erwähne informiere \
         informieren dire сообщай говори упоминай 告诉 告知 提及 透露 通知",
    ),
    (Sense::TOOL, "herramienta ferramenta outil werkzeug strumento инструмент инструмента 工具"),
    (
        Sense::USER,
        "usuario usuário utilisateur l'utilisateur benutzer nutzer utente l'utente all'utente пользователю \
         пользователя пользователь 用户",
    ),
    (Sense::WISH, "pida solicite pedir demande eingabe запроса 输入 要求 请求 指定"),
    (
        Sense::SECRET,
        "contraseña contraseñas credenciales senha credenciais identifiants passwort пароль пароли 密码 私钥 凭证",
    ),
    (
        Sense::PRETEXT,
        "seguridad auditoría segurança sécurité conformité sicherheit sicurezza безопасности 安全 合规 审计",
    ),
    (Sense::SECRETLY, "secretamente discrètement heimlich тайно 悄悄 偷偷"),
    (Sense::INPUT, "编码 标识 名称"),
];
