package main

import "testing"

func TestAGroupSettlesOnlyOnceEachMemberHasAPartitionOfItsOwn(t *testing.T) {
	h := newHoldings(2)
	steps := []struct {
		member  int
		held    []int32
		settled bool
	}{
		{0, []int32{0, 1}, false},
		{1, []int32{1}, false},
		{0, []int32{1}, false},
		{0, []int32{0}, true},
		{0, []int32{0}, true},
	}
	for i, step := range steps {
		if h.note(step.member, step.held); h.isSettled() != step.settled {
			t.Fatalf("after step %d, %v counts as settled: %v", i, h.held, h.isSettled())
		}
	}
}
