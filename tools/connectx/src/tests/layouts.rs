// SPDX-License-Identifier: GPL-2.0

//! The reading of `mlx5_ifc.h`, against sizes and offsets that the C compiler gives.

use crate::{
    firmware::COMMANDS,
    ifc::{self, Field, Record},
};

#[test]
fn sizes_and_offsets_are_the_compilers() {
    for (layout, size) in [
        ("create_mkey_in", 272),
        ("query_lag_out", 16),
        ("mtpps_reg", 60),
    ] {
        assert_eq!(ifc::size(layout).unwrap(), size, "{layout}");
    }
    // A union is as wide as its widest member.
    assert_eq!(ifc::size("query_hca_cap_out").unwrap(), 16 + 4096);
    let ph = ifc::field("create_mkey_in", "memory_key_mkey_entry.pcie_tph_ph").unwrap();
    assert_eq!(
        ph,
        Field {
            offset: 614,
            bits: 2
        }
    );
    let capabilities = Record::zeroed("cmd_hca_cap").with(&[("cache_line_128byte", 1)]);
    assert_eq!(capabilities.bytes[0x2c], 8);
}

#[test]
fn every_command_has_its_layouts() {
    for command in COMMANDS.values() {
        assert_eq!(
            ifc::field(&command.input, "opcode").unwrap(),
            Field {
                offset: 0,
                bits: 16
            }
        );
        assert_eq!(
            ifc::field(&command.output, "status").unwrap(),
            Field { offset: 0, bits: 8 }
        );
    }
}

#[test]
fn decoding_names_what_is_set() {
    let mut bytes = [0; 272];
    (bytes[0], bytes[0x4c], bytes[0x4d]) = (0x02, 0x06, 0x05);
    let decoded = ifc::decode("create_mkey_in", &bytes).unwrap();
    let decoded: Vec<_> = decoded
        .iter()
        .map(|(path, value)| format!("{path}={value:x}"))
        .collect();
    let tph = |end| format!("memory_key_mkey_entry.pcie_tph_{end}");
    assert_eq!(
        decoded,
        [
            "opcode=200".into(),
            tph("en=1"),
            tph("ph=2"),
            tph("steering_tag_index=5")
        ]
    );
}

#[test]
fn a_bad_lookup_names_its_cause() {
    let error = |layout, path, len| {
        ifc::get(layout, path, &vec![0; len])
            .unwrap_err()
            .to_string()
    };
    assert!(error("mkd", "pd", 64).contains("no layout `mkd`"));
    assert!(error("mkc", "pd.x", 64).contains("no field `pd.x`"));
    assert!(error("mkc", "pd", 15).contains("within 15 bytes"));
    assert!(error("create_mkey_in", "memory_key_mkey_entry", 272).contains("no number"));
}
