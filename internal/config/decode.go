package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A field stores the value of one key, or says what is wrong with it.
type field func(key string, value *yaml.Node) Problems

// section accepts a mapping of the given keys, in any letter case.
func section(fields map[string]field) field {
	known := slices.Sorted(maps.Keys(fields))
	return func(path string, value *yaml.Node) (problems Problems) {
		if value.Kind != yaml.MappingNode {
			return problem(path, fmt.Errorf("line %d: expected the keys %s", value.Line, strings.Join(known, ", ")))
		}
		seen := map[int]bool{}
		for pair := range slices.Chunk(value.Content, 2) {
			name := strings.TrimSpace(pair[0].Value)
			key := join(path, name)
			i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
			switch {
			case i < 0:
				problems.add(key, fmt.Errorf("line %d: unknown key; those allowed here are %s", pair[0].Line, strings.Join(known, ", ")))
			case seen[i]:
				problems.add(key, fmt.Errorf("line %d: given twice", pair[0].Line))
			default:
				seen[i] = true
				problems = append(problems, fields[known[i]].decode(key, pair[1])...)
			}
		}
		return problems
	}
}

// join returns the path of a key within a section.
func join(path, name string) string {
	return strings.TrimPrefix(path+"."+strings.TrimSpace(name), ".")
}

// decode follows an alias and leaves the default in place of a null.
func (f field) decode(key string, value *yaml.Node) Problems {
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	if value.ShortTag() == "!!null" {
		return nil
	}
	return f(key, value)
}

// scalar accepts one value. An empty string leaves the default.
func scalar[T any](into *T, parse func(string) (T, error)) field {
	return func(key string, value *yaml.Node) Problems {
		if value.Kind != yaml.ScalarNode {
			return problem(key, fmt.Errorf("line %d: expected a single value", value.Line))
		}
		return assign(key, value.Value, into, parse)
	}
}

func assign[T any](key, text string, into *T, parse func(string) (T, error)) Problems {
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	parsed, err := parse(text)
	if err != nil {
		return problem(key, err)
	}
	*into = parsed
	return nil
}

// list accepts a sequence, which replaces the default.
func list[T any](into *[]T, item func(*T) field) field {
	return func(key string, value *yaml.Node) (problems Problems) {
		if value.Kind != yaml.SequenceNode {
			return problem(key, fmt.Errorf("line %d: expected a list, such as [a, b]", value.Line))
		}
		*into = make([]T, len(value.Content))
		for i, entry := range value.Content {
			entryKey := fmt.Sprintf("%s[%d]", key, i)
			if entry.ShortTag() == "!!null" || entry.Kind == yaml.ScalarNode && strings.TrimSpace(entry.Value) == "" {
				problems.add(entryKey, errors.New("is empty"))
				continue
			}
			problems = append(problems, item(&(*into)[i]).decode(entryKey, entry)...)
		}
		return problems
	}
}

func scalars[T any](into *[]T, parse func(string) (T, error)) field {
	return list(into, func(item *T) field { return scalar(item, parse) })
}

// atMost refuses a list of more than limit entries before it reads any.
func atMost(limit int, list field) field {
	return func(key string, value *yaml.Node) Problems {
		if value.Kind == yaml.SequenceNode && len(value.Content) > limit {
			return problem(key, fmt.Errorf("line %d: has %d entries, and may have %d", value.Line, len(value.Content), limit))
		}
		return list(key, value)
	}
}
