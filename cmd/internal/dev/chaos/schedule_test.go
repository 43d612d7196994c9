package main

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestAShortRunMeetsEveryKindAndOneDestructionAtATime(t *testing.T) {
	for seed := range uint64(200) {
		plan, again, counts := newSchedule(faults, seed), newSchedule(faults, seed), map[string]int{}
		for total := 0; total < 2*len(faults); {
			episode, _ := plan.next()
			if repeated, _ := again.next(); namesOf(episode) != namesOf(repeated) {
				t.Fatalf("seed %d gave %s and then %s", seed, namesOf(episode), namesOf(repeated))
			}
			destroying := 0
			for _, f := range episode {
				counts[f.name]++
				if total++; f.destroys {
					destroying++
				}
			}
			if destroying > 1 || len(episode) == 0 {
				t.Fatalf("seed %d gave the episode %q", seed, namesOf(episode))
			}
		}
		if len(counts) != len(faults) {
			t.Fatalf("seed %d gave only %v", seed, counts)
		}
	}
}

func TestChoosingKinds(t *testing.T) {
	noMounts := errors.New("not permitted")
	if kinds, err := chooseKinds("pause,full-disk", nil); err != nil || namesOf(kinds) != "pause, full-disk" {
		t.Errorf("got %s and %v", namesOf(kinds), err)
	}
	if _, err := chooseKinds("flood", nil); err == nil || !strings.Contains(err.Error(), "power-loss") {
		t.Errorf("an unknown kind gave %v", err)
	}
	if _, err := chooseKinds(fullDisk, noMounts); !errors.Is(err, noMounts) {
		t.Errorf("a kind that cannot be injected gave %v", err)
	}
	kinds, err := chooseKinds("", noMounts)
	if err != nil || len(kinds) != len(faults)-1 || slices.ContainsFunc(kinds, func(f fault) bool { return f.name == fullDisk }) {
		t.Errorf("got %s and %v", namesOf(kinds), err)
	}
}
