package config

import (
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
)

// canOverlap reports whether some set of labels satisfies both selectors.
func canOverlap(a, b labels.Selector) bool {
	byKey := map[string]labels.Requirements{}
	for _, selector := range []labels.Selector{a, b} {
		requirements, _ := selector.Requirements()
		for _, r := range requirements {
			byKey[r.Key()] = append(byKey[r.Key()], r)
		}
	}
	// A requirement is about one key, so each key can be chosen by itself.
	for key, requirements := range byKey {
		if !slices.ContainsFunc(candidates(key, requirements), labels.NewSelector().Add(requirements...).Matches) {
			return false
		}
	}
	return true
}

// candidates returns a label set for each way in which a key can differ to these requirements: absent,
// with a value that none names, with each that one does, and with the numbers next to those.
func candidates(key string, requirements labels.Requirements) []labels.Labels {
	// No selector can name a value with a space.
	sets := []labels.Labels{labels.Set{}, labels.Set{key: "any other"}}
	for _, r := range requirements {
		for _, value := range r.ValuesUnsorted() {
			sets = append(sets, labels.Set{key: value})
			if n, err := strconv.ParseInt(value, 10, 64); err == nil {
				sets = append(sets, labels.Set{key: fmt.Sprint(n - 1)}, labels.Set{key: fmt.Sprint(n + 1)})
			}
		}
	}
	return sets
}
