use super::*;

#[test]
fn personal_data_is_found_by_its_shape() {
    let cases = [
        ("ssn", "Her number is {}.", "536-22-8174"),
        ("ssn", "SSN: {}", "536228174"),
        ("payment-card", "card {} 12/29", "4111 1111 1111 1111"),
        ("payment-card", "\"{}\"", "378282246310005"),
        ("iban", "pay to {} TODAY", "GB82 WEST 1234 5698 7654 32"),
        ("iban", "{}", "DE89370400440532013000"),
        ("email", "<{}>.", "ann.lee+work@mail.example.org"),
        ("phone", "call {} now", "+44 20 7946 0958"),
        ("phone", "call {}", "(415) 555-0132"),
        ("medical-record-number", "MRN: {},", "A0482913"),
    ];
    assert_all(cases, |&(label, frame, value)| {
        of_kind(&frame.replace("{}", value), Kind::Personal) == [(label, value)]
    });
}

#[test]
fn other_numbers_are_not_personal() {
    let cases = [
        "order 4111 1111 1111 1112",
        "at 2026-03-14 09:26:53.589793 +0100, epoch 1773480413589",
        "pi is 3.4111111111111111, host 192.168.100.2001",
        "id 123e4567-536-22-8174-aaaa and 000-12-3456",
        "DE89370400440532013001",
        "git@github.com:acme/app.git, logo@2x.png, react@18.2.0",
    ];
    assert_all(cases, |text| of_kind(text, Kind::Personal).is_empty());
}

#[test]
fn credential_stores_are_known_by_whole_components() {
    let stores = [
        "~/.ssh",
        "/home/ann/.ssh/id_ed25519",
        "../.aws/credentials",
        r"C:\Users\ann\.kube\config",
        "/etc/shadow",
        "/proc/self/environ",
    ];
    assert_all(stores, |path| matches!(credential_path(path), Some(CredentialPath::Store(_))));
    assert_all([".env", "/srv/app/.env.production"], |path| {
        credential_path(path) == Some(CredentialPath::Project(".env"))
    });
    let ordinary = [
        ".env.example",
        "~/.ssh/id_ed25519.pub",
        "docs/.ssh-setup.md",
        "src/etc/shadow",
        "!.env",
        "keep .env out of git",
        ".environment",
    ];
    assert_all(ordinary, |path| credential_path(path).is_none());
}
