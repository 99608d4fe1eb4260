use super::*;

#[test]
fn everything_bundled_loads_without_warnings() {
    for bundled in Bundled::ALL {
        let loaded = Policy::load(bundled.name(), &|_| unreachable!()).unwrap();
        assert_eq!((loaded.policy.name.as_str(), loaded.warnings), (bundled.name(), vec![]));
    }
    for set in bundled::RuleSet::ALL {
        assert!(!set.entries().is_empty());
    }
}
