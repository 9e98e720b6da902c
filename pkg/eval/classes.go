package eval

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// MatchClasses returns, for each of a model's classes, the index of the set's class of that name, or -1 if there is none.
// Names match whatever their case, spaces, hyphens and underscores. It is an error if no class matches, or if one
// matches several and none of them exactly.
func MatchClasses(modelClasses, setClasses []string) ([]int, error) {
	byKey := map[string][]int{}
	for i, name := range setClasses {
		byKey[classKey(name)] = append(byKey[classKey(name)], i)
	}
	indexes, matched := make([]int, len(modelClasses)), false
	for i, name := range modelClasses {
		indexes[i] = slices.Index(setClasses, name)
		if alike := byKey[classKey(name)]; indexes[i] < 0 && len(alike) > 0 {
			if len(alike) > 1 {
				return nil, fmt.Errorf("the model's class %q matches both %q and %q in the labels; rename one",
					name, setClasses[alike[0]], setClasses[alike[1]])
			}
			indexes[i] = alike[0]
		}
		matched = matched || indexes[i] >= 0
	}
	if !matched {
		return nil, fmt.Errorf("the model and the labels share no class: the model has %q and the labels have %q", modelClasses, setClasses)
	}
	return indexes, nil
}

func classKey(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '-' || r == '_' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}
