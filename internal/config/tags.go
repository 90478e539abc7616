package config

import (
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// lineBreak is whatever YAML counts as the end of a line.
var lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)

// tagFinder finds YAML tags. No key takes one, and a selector such as !gpu, left unquoted, is read
// as a tag on an empty value, which would select every Node. It looks at the file's text, since
// the parser drops a lone ! without a trace, and would so turn "! gpu" into its opposite.
type tagFinder struct {
	lines [][]rune
}

func newTagFinder(text []byte) (f tagFinder) {
	for _, line := range lineBreak.Split(string(text), -1) {
		f.lines = append(f.lines, []rune(line))
	}
	return f
}

// find returns a Problem for each tag in the value of the key at path.
func (f tagFinder) find(path string, value *yaml.Node) (problems Problems) {
	if f.tagged(value) {
		return problem(path, fmt.Errorf("line %d: YAML reads an unquoted ! as a tag, which no key takes; put the value in quotes", value.Line))
	}
	for i, child := range value.Content {
		key := fmt.Sprintf("%s[%d]", path, i)
		if value.Kind == yaml.MappingNode {
			// Keys and their values alternate.
			key = join(path, value.Content[i-i%2].Value)
		}
		problems = append(problems, f.find(key, child)...)
	}
	return problems
}

func (f tagFinder) tagged(value *yaml.Node) bool {
	if value.Style&yaml.TaggedStyle != 0 {
		return true
	}
	if value.Line > len(f.lines) {
		return false
	}
	// A value's position is that of its anchor or its tag, whichever comes first.
	line, column := f.lines[value.Line-1], value.Column-1
	if value.Anchor != "" {
		column += len("&" + value.Anchor)
		for column < len(line) && (line[column] == ' ' || line[column] == '\t') {
			column++
		}
	}
	return column < len(line) && line[column] == '!'
}
