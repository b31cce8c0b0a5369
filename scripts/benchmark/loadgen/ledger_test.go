package main

import "testing"

func ledgerOf(entries ...entry) *ledger {
	l := newLedger()
	l.add(entries)
	return l
}

func TestVerify(t *testing.T) {
	first, second := entry{offset: 0, records: 1}, entry{offset: 1, records: 1, sequence: 1}
	moved, changed := second, second
	moved.offset++
	changed.crc++

	if err := verify(ledgerOf(second, first), ledgerOf(first, second)); err != nil {
		t.Errorf("a faithful read failed: %v", err)
	}
	if verify(ledgerOf(), ledgerOf()) == nil {
		t.Error("an empty run passed")
	}
	for name, read := range map[string]*ledger{
		"missing":    ledgerOf(first),
		"duplicated": ledgerOf(first, second, moved),
		"moved":      ledgerOf(first, moved),
		"changed":    ledgerOf(first, changed),
	} {
		if verify(ledgerOf(first, second), read) == nil {
			t.Errorf("a %s batch passed", name)
		}
	}
}

func TestVerifyKept(t *testing.T) {
	first, unanswered, last := entry{offset: 0, crc: 1}, entry{offset: 1, crc: 2}, entry{offset: 2, crc: 3}
	overwritten := entry{offset: last.offset, crc: 4}

	if err := verifyKept(ledgerOf(first, last), ledgerOf(first, unanswered, last)); err != nil {
		t.Errorf("a stored write that got no answer failed the check: %v", err)
	}
	if verifyKept(ledgerOf(), ledgerOf(first)) == nil {
		t.Error("an empty run passed")
	}
	if verifyKept(ledgerOf(first, last), ledgerOf(first, unanswered)) == nil {
		t.Error("a missing batch passed")
	}
	if verifyKept(ledgerOf(first, last, overwritten), ledgerOf(first, unanswered, overwritten)) == nil {
		t.Error("an overwritten batch passed")
	}
}

func TestNewest(t *testing.T) {
	old, recent, last := entry{offset: 0, records: 2}, entry{offset: 2, records: 2}, entry{offset: 4, records: 2}
	other := entry{partition: 1, offset: 7, records: 1}

	kept, starts := ledgerOf(last, other, old, recent).newest(5)
	if err := verify(kept, ledgerOf(recent, last, other)); err != nil {
		t.Error(err)
	}
	if starts[0] != recent.offset || starts[1] != other.offset {
		t.Errorf("the starts are %v", starts)
	}
}
