use std::collections::BTreeMap;

use omprtl_amdgpu::image::container::{self, Container, FileKind};
use omprtl_amdgpu::image::{CodeObject, Error, KernelInfo, Limiter, TargetId};

use crate::{GFX90A, KERNELS, assemble, compile, compile_with, pipe};

type Fields = BTreeMap<String, String>;

/// Each kernel of `llvm-readelf --notes`, with lists flattened into keys such as `.args[1].size`.
fn readelf_kernels(image: &[u8]) -> Vec<Fields> {
    let text = String::from_utf8(pipe("llvm-readelf-19 --notes -", image)).unwrap();
    let mut kernels: Vec<Fields> = Vec::new();
    let (mut list, mut items) = ("", 0);
    for line in text
        .lines()
        .skip_while(|line| *line != "amdhsa.kernels:")
        .skip(1)
        .take_while(|line| line.starts_with(' '))
    {
        if line.starts_with("  - ") {
            kernels.push(Fields::new());
        }
        items += usize::from(line.starts_with("      - "));
        let entry = line.trim_start_matches([' ', '-']);
        let (key, value) = entry.split_once(':').unwrap_or(("", entry));
        let key = if line.starts_with("      ") {
            format!("{list}[{}]{key}", items - 1)
        } else {
            (list, items) = (key, 0);
            key.to_owned()
        };
        kernels.last_mut().unwrap().insert(
            key,
            value
                .trim()
                .trim_start_matches("!str ")
                .trim_matches('\'')
                .to_owned(),
        );
    }
    kernels
}

fn fields(kernel: &KernelInfo) -> Fields {
    let metadata = kernel.metadata.as_ref().unwrap();
    let mut fields = Fields::new();
    let mut put =
        |key: &str, value: &dyn ToString| fields.insert(key.to_owned(), value.to_string());
    put(".name", &kernel.name);
    put(".kernarg_segment_size", &metadata.kernarg_segment_size);
    put(".kernarg_segment_align", &metadata.kernarg_segment_align);
    put(".group_segment_fixed_size", &metadata.group_segment_size);
    put(
        ".private_segment_fixed_size",
        &metadata.private_segment_size,
    );
    put(".uses_dynamic_stack", &metadata.uses_dynamic_stack);
    put(
        ".max_flat_workgroup_size",
        &metadata.max_flat_workgroup_size,
    );
    put(".wavefront_size", &metadata.wavefront_size);
    put(".sgpr_count", &metadata.sgpr_count);
    put(".vgpr_count", &metadata.vgpr_count);
    put(".agpr_count", &metadata.agpr_count);
    put(".sgpr_spill_count", &metadata.sgpr_spill_count);
    put(".vgpr_spill_count", &metadata.vgpr_spill_count);
    for (index, size) in metadata
        .required_workgroup_size
        .iter()
        .flatten()
        .enumerate()
    {
        put(&format!(".reqd_workgroup_size[{index}]"), size);
    }
    for (index, argument) in metadata.arguments.iter().enumerate() {
        let mut put = |key, value: &dyn ToString| put(&format!(".args[{index}]{key}"), value);
        put(".offset", &argument.offset);
        put(".size", &argument.size);
        put(".value_kind", &argument.kind.name());
        argument.name.as_ref().map(|name| put(".name", name));
        argument
            .type_name
            .as_ref()
            .map(|name| put(".type_name", name));
        argument
            .pointee_align
            .map(|align| put(".pointee_align", &align));
    }
    fields
}

#[test]
fn metadata_agrees_with_readelf() {
    const NOT_READ: [&str; 7] = [
        ".language",
        ".symbol",
        ".address_space",
        "access",
        ".is_",
        ".uniform_work_group_size",
        ".workgroup_processor_mode",
    ];
    for (version, target) in [
        (4, "gfx906:xnack-"),
        (5, "gfx90a:sramecc+:xnack+"),
        (5, "gfx803"),
        (6, "gfx11-generic"),
    ] {
        let flags = format!("-mcpu={target} -mcode-object-version={version} -w");
        let object = CodeObject::parse(compile(&flags)).unwrap();
        assert_eq!(
            (object.version(), object.target_id().to_string()),
            (version, target.to_owned())
        );
        let (kernels, expected) = (object.kernels().unwrap(), readelf_kernels(object.bytes()));
        assert_eq!((kernels.len(), expected.len()), (8, 8));
        for (kernel, mut expected) in kernels.iter().zip(expected) {
            expected.retain(|key, value| {
                !value.is_empty()
                    && key != ".args"
                    && !NOT_READ.iter().any(|part| key.contains(part))
            });
            for (key, default) in [(".agpr_count", "0"), (".uses_dynamic_stack", "false")] {
                expected.entry(key.into()).or_insert(default.into());
            }
            assert_eq!(fields(kernel), expected, "{flags}");
            assert_eq!(object.kernel(&kernel.name).as_ref(), Ok(kernel));

            let metadata = kernel.metadata.as_ref().unwrap();
            assert_eq!(
                (
                    kernel.group_segment_size,
                    kernel.private_segment_size,
                    kernel.kernarg_size,
                    kernel.wavefront_size()
                ),
                (
                    metadata.group_segment_size,
                    metadata.private_segment_size,
                    metadata.kernarg_segment_size,
                    metadata.wavefront_size
                )
            );
            assert_eq!(kernel.dynamic_stack, kernel.name == "indirect_call");
        }
    }
}

#[test]
fn occupancy_agrees_with_the_compiler() {
    let targets = [
        "gfx906",
        "gfx90a",
        "gfx1010",
        "gfx1030 -mwavefrontsize64",
        "gfx1100",
        "gfx1102 -mcumode",
    ];
    check_occupancy(19, KERNELS, &targets);
}

#[test]
fn occupancy_agrees_with_the_compiler_on_recent_processors() {
    let kernel = |name: &str, body: &str| {
        format!(
            "__attribute__((reqd_work_group_size(256, 1, 1))) kernel void {name}(void) {{ {body} }}\n"
        )
    };
    let registers = [71, 96, 119, 200].map(|last| {
        kernel(
            &format!("v{last}"),
            &format!(r#"__asm__ volatile("" ::: "v{last}");"#),
        )
    });
    let source =
        registers.concat() + &kernel("lds", "volatile local char tile[40000]; tile[0] = 0;");
    let targets = [
        "gfx950",
        "gfx9-4-generic",
        "gfx1150",
        "gfx1151",
        "gfx11-generic",
        "gfx1201 -mwavefrontsize64",
        "gfx12-generic",
    ];
    check_occupancy(22, &source, &targets);
}

fn check_occupancy(release: u32, source: &str, targets: &[&str]) {
    let compile = |flags: &str| compile_with(release, source, &format!("-w {flags}"));
    for target in targets {
        let assembly = String::from_utf8(compile(&format!("-mcpu={target} -S"))).unwrap();
        let expected: Vec<u32> = assembly
            .lines()
            .filter_map(|line| line.strip_prefix("; Occupancy: ")?.parse().ok())
            .collect();
        let object = CodeObject::parse(compile(&format!("-mcpu={target}"))).unwrap();
        let waves = |kernel: &KernelInfo| {
            kernel
                .occupancy(&object.target_id(), None, 0)
                .unwrap()
                .waves_per_simd
        };
        assert_eq!(
            object
                .kernels()
                .unwrap()
                .iter()
                .map(waves)
                .collect::<Vec<_>>(),
            expected,
            "{target}"
        );
    }
}

#[test]
fn occupancy_names_its_limit() {
    let object = CodeObject::parse(&*GFX90A).unwrap();
    let limit = |name, group, lds| {
        let occupancy = object
            .kernel(name)
            .unwrap()
            .occupancy(&object.target_id(), group, lds)
            .unwrap();
        (occupancy.waves_per_simd, occupancy.limiter)
    };
    assert_eq!(limit("saxpy", None, 0), (8, Limiter::None));
    assert_eq!(limit("saxpy", Some(768), 0), (6, Limiter::WorkgroupSize));
    assert_eq!(limit("saxpy", None, 65537), (0, Limiter::Lds));
    assert_eq!(limit("tiled", None, 0), (2, Limiter::Lds));
    assert_eq!(limit("many_vgprs", None, 0), (4, Limiter::Vgprs));
    assert_eq!(limit("many_sgprs", None, 0), (7, Limiter::Sgprs));
}

#[test]
fn symbols_are_found_at_any_alignment_with_or_without_a_hash_table() {
    let mut shifted = vec![0];
    shifted.extend(&*GFX90A);
    for image in [
        &shifted[1..],
        &compile("-mcpu=gfx90a -Wl,--hash-style=sysv,--strip-all"),
    ] {
        let object = CodeObject::parse(image).unwrap();
        assert_eq!(
            object.symbol("primes").unwrap().bytes,
            Some(&[2, 0, 0, 0, 3, 0, 0, 0, 5, 0, 0, 0][..])
        );
        assert_eq!(
            object
                .symbol("counter")
                .map(|symbol| (symbol.size, symbol.bytes)),
            Some((4, None))
        );
        assert_eq!(object.symbol("prime"), None);
        assert_eq!(
            object.kernel("primes"),
            Err(Error::NoSuchKernel("primes".into()))
        );
        assert_eq!(object.undefined_symbols().count(), 0);
    }
}

#[test]
fn undefined_symbols_are_listed() {
    let image = pipe(
        "clang-19 --target=amdgcn-amd-amdhsa -mcpu=gfx906 -x assembler - -Wl,-z,undefs -o -",
        b".data\n.quad missing",
    );
    let object = CodeObject::parse(image).unwrap();
    assert_eq!(object.undefined_symbols().collect::<Vec<_>>(), ["missing"]);
    assert_eq!(object.symbol("missing"), None);
}

#[test]
fn a_relocatable_object_can_be_read_but_not_loaded() {
    let image = compile("-mcpu=gfx90a -c");
    assert_eq!(CodeObject::parse(&image).err(), Some(Error::NotLinked));
    assert_eq!(
        CodeObject::parse_linked_or_not(&image).unwrap().kernels(),
        CodeObject::parse(&*GFX90A).unwrap().kernels()
    );
}

#[test]
fn a_kernel_without_metadata_has_its_descriptor() {
    let kernels = CodeObject::parse(assemble(None))
        .unwrap()
        .kernels()
        .unwrap();
    let [kernel] = &kernels[..] else {
        panic!("{kernels:?}")
    };
    assert_eq!(
        (&*kernel.name, kernel.group_segment_size, &kernel.metadata),
        ("k", 96, &None)
    );
}

#[test]
fn every_processor_of_llvm_is_known() {
    let help = String::from_utf8(pipe(
        "llvm-mc-22 -triple=amdgcn-amd-amdhsa -mcpu=help 2>&1",
        b"",
    ))
    .unwrap();
    let listed = help.split("Available features").next().unwrap();
    let processors: Vec<_> = listed
        .split_whitespace()
        .filter(|word| word.starts_with("gfx"))
        .collect();
    assert!(processors.len() > 100, "{help}");
    for processor in processors.iter().step_by(2) {
        let command =
            format!("llvm-mc-22 -triple=amdgcn-amd-amdhsa -mcpu={processor} -filetype=obj");
        let flags = u32::from_le_bytes(pipe(&command, b"")[48..52].try_into().unwrap());
        assert_eq!(
            TargetId::from_elf_flags(flags)
                .as_ref()
                .map(TargetId::processor),
            Some(*processor)
        );
    }
}

#[test]
fn a_newer_processor_is_named_by_the_metadata() {
    let mut image = GFX90A.clone();
    image[48] = 0xf0;
    assert_eq!(
        CodeObject::parse(image).unwrap().target_id().processor(),
        "gfx90a"
    );
}

pub fn package(version: u32) -> Vec<u8> {
    let image = "file=/dev/stdin,triple=amdgcn-amd-amdhsa,arch=gfx90a:xnack+,kind=openmp";
    pipe(
        &format!("clang-offload-packager-{version} --image={image} -o -"),
        &GFX90A,
    )
}

#[test]
fn containers_of_each_release_open() {
    for version in [16, 19, 22] {
        let bytes = package(version);
        let expected = Container {
            image: &GFX90A,
            triple: "amdgcn-amd-amdhsa",
            arch: "gfx90a:xnack+",
            size: bytes.len(),
        };
        assert!(Container::parse(&bytes) == Ok(expected), "{version}");
        assert!(container::unwrap(&bytes) == container::unwrap(&GFX90A));
    }
}

#[test]
fn other_files_are_named() {
    let this_program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    for (bytes, kind) in [
        (&this_program[..], FileKind::X86_64Elf),
        (&compile("-mcpu=gfx90a -c -emit-llvm"), FileKind::Bitcode),
        (crate::KERNELS.as_bytes(), FileKind::Text),
        (b"", FileKind::Empty),
        (&[0; 64], FileKind::Unknown),
    ] {
        assert_eq!(CodeObject::parse(bytes).err(), Some(Error::WrongKind(kind)));
    }
}
