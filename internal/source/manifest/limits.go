package manifest

import (
	"fmt"
	"regexp"
)

// Limits, far above real use, past which a file is refused. An object is read whole, at some hundreds of bytes for each value.
const (
	MaxBytes = 64 << 20 // of a file
	maxDepth = 100

	maxObjectBytes  = 3 << 20 // as for a request to an API server
	maxObjectValues = 100_000

	// What a file's YAML aliases may add.
	maxAliasedBytes  = 4 << 20
	maxAliasedValues = 1_000_000

	maxTagPrefix = 100 // which the YAML parser copies for each use
)

var (
	errTooDeep  = fmt.Errorf("nested past the limit of %d levels", maxDepth)
	errTooLarge = fmt.Errorf("an object is past the limit of %d values or %d MiB", maxObjectValues, maxObjectBytes>>20)
	errAliases  = fmt.Errorf("YAML aliases expand past the limit of %d values or %d MiB: write some out, or split the file",
		maxAliasedValues, maxAliasedBytes>>20)

	errTagPrefix  = fmt.Errorf("a %%TAG prefix is past the limit of %d bytes", maxTagPrefix)
	longTagPrefix = regexp.MustCompile(fmt.Sprintf(`%%TAG[ \t]+\S+[ \t]+\S{%d}`, maxTagPrefix+1))
)

// tooLarge reports whether some YAML or JSON is too much to parse as one object.
func tooLarge(text []byte) bool {
	return len(text) > maxObjectBytes || countValues(text) > maxObjectValues
}

// countValues estimates the number of values from the punctuation, even that inside strings.
// An exact count needs a parser, which would spend the very memory that the limit is there to save.
func countValues(text []byte) (count int) {
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			count++
		case ':', '-', '?':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' { // YAML has line breaks beyond ASCII
				count++
			}
		}
	}
	return count
}
