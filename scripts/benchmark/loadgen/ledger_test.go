package main

import "testing"

func TestVerify(t *testing.T) {
	ledgerOf := func(entries ...entry) *ledger {
		l := newLedger()
		l.add(entries)
		return l
	}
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
