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
