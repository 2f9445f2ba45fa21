use omprtl_amdgpu::image::TargetId;

fn id(text: &str) -> TargetId {
    text.parse().unwrap()
}

#[test]
fn spellings_become_canonical() {
    for (text, canonical) in [
        (
            "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-",
            "gfx90a:sramecc+:xnack-",
        ),
        (" GFX90A : XNACK+ : sramecc-\n", "gfx90a:sramecc-:xnack+"),
        ("amdgcn-amd-amdhsa-gfx1100", "gfx1100"),
        ("gfx10-3-generic", "gfx10-3-generic"),
        ("gfx1400", "gfx1400"),
    ] {
        assert_eq!(id(text).to_string(), canonical);
    }
}

#[test]
fn junk_is_named() {
    for text in [
        "",
        "sm_80",
        "gfx",
        "gfx9",
        "gfx90a:",
        "gfx90a:xnack",
        "gfx90a:xnack+:xnack-",
        "gfx90a,gfx906",
        "gfx-generic",
    ] {
        let error = text.parse::<TargetId>().unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("'{text}' is not a target ID: ")),
            "{error}"
        );
    }
}

#[test]
fn whatever_parses_prints_back() {
    const PIECES: [&str; 12] = [
        "gfx",
        "90a",
        "11",
        "00",
        "-generic",
        ":xnack+",
        ":xnack-",
        ":sramecc+",
        " ",
        "-",
        "é",
        ":",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let mut parsed = 0;
    for _ in 0..20_000 {
        let tail: String = (0..random.usize(..5))
            .map(|_| PIECES[random.usize(..PIECES.len())])
            .collect();
        if let Ok(target) = format!("gfx{tail}").parse::<TargetId>() {
            assert_eq!(id(&target.to_string()), target);
            assert_eq!(target.fits(std::slice::from_ref(&target)), Ok(()));
            parsed += 1;
        }
    }
    assert!(parsed > 100, "{parsed}");
}

#[test]
fn an_image_fits_when_processor_and_stated_features_agree() {
    let device = [id("gfx906:sramecc+:xnack-"), id("gfx9-generic:xnack-")];
    for image in [
        "gfx906",
        "gfx906:xnack-",
        "gfx906:sramecc+:xnack-",
        "gfx9-generic",
    ] {
        assert_eq!(id(image).fits(&device), Ok(()));
    }
}

#[test]
fn a_mismatch_says_why_and_what_to_do() {
    for (image, device, explanation) in [
        ("gfx90a", "gfx1100", "; rebuild with --offload-arch=gfx1100"),
        (
            "gfx90a:xnack+",
            "gfx90a:xnack-",
            ", with xnack off; run with HSA_XNACK=1, or rebuild with --offload-arch=gfx90a",
        ),
        (
            "gfx90a:sramecc-",
            "gfx90a:sramecc+",
            ", with sramecc on; rebuild with --offload-arch=gfx90a",
        ),
        (
            "gfx1010:xnack+",
            "gfx1010",
            ", which has no xnack; rebuild with --offload-arch=gfx1010",
        ),
        (
            "gfx11-generic",
            "gfx1100",
            ", for which this HSA runtime does not list gfx11-generic; rebuild with --offload-arch=gfx1100",
        ),
    ] {
        let mismatch = id(image).fits(&[id(device)]).unwrap_err();
        assert_eq!(
            mismatch.to_string(),
            format!("the image is for {image}, but the device is {device}{explanation}")
        );
    }
}
