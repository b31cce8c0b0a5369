use base64::prelude::*;

use super::*;

#[test]
fn both_sides_give_the_messages_of_rfc_7677() {
    let (hash, password) = (Hash::Sha256, Secret::new("pencil"));
    let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    let client = Client::with_nonce(hash, "user", "rOprNGfwEbeRWgbNEkqO".into());
    let hello = Hello::parse(&client.hello()).unwrap();
    let server = Challenge::with_nonce(hash, hello, &salt, 4096, "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");

    let (proof, expected) = client.prove(&server.message, &password).unwrap();
    assert!(proof.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
    assert_eq!(expected, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    let stored = Credential::derive(hash, &password, &salt, 4096);
    assert_eq!(server.finish(&proof, &[stored]), Ok(expected));
}

#[test]
fn a_wrong_password_and_a_replayed_proof_are_refused() {
    let hash = Hash::Sha512;
    let stored = [Credential::from_password(hash, &Secret::new("right"))];
    let client = Client::new(hash, "a,b=c");
    let challenge =
        || Challenge::new(hash, Hello::parse(&client.hello()).unwrap(), &stored[0].salt, 4096);
    let server = challenge();
    assert_eq!(server.hello.user, "a,b=c");
    let proof = |password| client.prove(&server.message, &Secret::new(password)).unwrap().0;
    assert!(server.finish(&proof("right"), &stored).is_ok());
    assert_eq!(server.finish(&proof("wrong"), &stored), Err("wrong password"));
    assert_eq!(server.finish(&proof("right"), &[]), Err("unknown user"));
    assert!(challenge().finish(&proof("right"), &stored).is_err());
}

#[test]
fn a_malformed_hello_is_refused() {
    for hello in ["", "n,,", "n,,n=,r=x", "n,,n=a=b,r=x", "p=tls,,n=a,r=x", "n,a=b,n=a,r=x"] {
        assert!(Hello::parse(hello).is_err(), "{hello}");
    }
}

fn users_with(stored: &[(&[u8], u32)]) -> Users {
    let mut users = Users { decoy_key: Some(DecoyKey::new(b"cluster")), ..Users::default() };
    for (number, (salt, iterations)) in stored.iter().enumerate() {
        let credential = Credential::from_salted(Hash::Sha256, b"salted", salt, *iterations);
        users.set(format!("user-{number}"), Hash::Sha256, Some(credential));
    }
    users
}

fn decoys(users: &Users) -> Vec<(Vec<u8>, u32)> {
    let spare_key = DecoyKey::new(&crate::security::random_bytes::<16>());
    (0..1000).map(|it| users.salt_of(&format!("nobody-{it}"), Hash::Sha256, &spare_key)).collect()
}

#[test]
fn decoys_have_the_shapes_of_stored_credentials_as_often_as_those() {
    let (java, binary) = ((&b"1f0qz8kq2m7xw3n5rj6vt9ybcd"[..], 8192), (&[200; 64][..], 4096));
    let made = decoys(&users_with(&[java, java, java, binary]));
    let (like_java, others): (Vec<_>, Vec<_>) = made.iter().partition(|(_, count)| *count == 8192);
    assert!((700..800).contains(&like_java.len()), "{}", like_java.len());
    assert!(others.iter().all(|(salt, count)| salt.len() == 64 && *count == 4096));
    for (salt, _) in &like_java {
        assert!(salt.iter().all(|c| c.is_ascii_digit() || c.is_ascii_lowercase()));
        // 2 to the 130th is 1.68 times 36 to the 25th.
        assert!((22..26).contains(&salt.len()) || (salt.len() == 26 && salt[0] == b'1'));
    }
    let longest = like_java.iter().filter(|(salt, _)| salt.len() == 26).count();
    assert!((250..360).contains(&longest), "{longest}");
}

#[test]
fn decoys_follow_from_the_clusters_key_and_outlast_changes_of_users() {
    let shape = (&b"0123456789abcdef0123456789abcdef"[..], 4096);
    let mut users = users_with(&[shape, shape, (&[200; 8], 5000)]);
    users.set("user-2".to_owned(), Hash::Sha256, None);
    let before = decoys(&users_with(&[shape]));
    assert_eq!(decoys(&users), before);
    assert!(before.iter().all(|(salt, _)| salt.iter().all(u8::is_ascii_hexdigit)));
    users.decoy_key = Some(DecoyKey::new(b"another"));
    assert!(decoys(&users).iter().all(|decoy| !before.contains(decoy)));
}
