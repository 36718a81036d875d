"""Keys stay as they are, so that a stored seed repeats its run."""

from nodeproof.model.seeds import key_for


def test_keys_depend_on_seed_pass_and_test_and_on_nothing_else():
    keys = {
        key_for(seed, number, test) for seed in (1, 11) for number in (1, 11) for test in (1, 11)
    }
    assert len(keys) == 8
    assert key_for(1, 1, 1) == 0x260BE9FB45F813C4
