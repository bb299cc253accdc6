package corefile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// These are the cache plugin's default bounds on the TTL of an answer, in seconds.
const (
	defaultMinTTL = 5
	defaultMaxTTL = 3600
)

// OverstaysTTL describes the setting by which the file's cache would answer for a name after its TTL has passed. It returns "" if there
// is none.
func (f *File) OverstaysTTL(name string, ttl int) string {
	cache := cmp.Or(f.blockFor(name), &Block{}).Find("cache")
	if cache == nil {
		return ""
	}
	minTTL, maxTTL, zones := defaultMinTTL, defaultMaxTTL, cache.arguments()
	if len(zones) > 0 && readNumber(zones[0], &maxTTL) {
		zones = zones[1:]
	}
	isDisabled := slices.ContainsFunc(f.optionLines(*cache, "disable"), func(line []token) bool {
		return len(line) > 0 && line[0].text == "success" && (len(line) == 1 || matches(textsOf(line[1:]), name))
	})
	if isDisabled || (len(zones) > 0 && !matches(zones, name)) {
		return ""
	}
	for _, option := range []string{"serve_stale", "keepttl"} {
		if len(f.optionLines(*cache, option)) > 0 {
			return option
		}
	}
	// The arguments of success are the capacity, the longest TTL and the shortest. The padding stands for those that are left out.
	success := append(f.option(*cache, "success"), "", "", "")
	readNumber(success[1], &maxTTL)
	readNumber(success[2], &minTTL)
	if min(minTTL, maxTTL) > ttl {
		return fmt.Sprintf("a minimum TTL of %d s, above the plugin's %d s", min(minTTL, maxTTL), ttl)
	}
	return ""
}

// HidesCacheFromPlugin reports whether a plugin that changes replies stands between the cache plugin and ours.
// Ours then cannot keep its replies out of the cache.
func (f *File) HidesCacheFromPlugin() bool {
	return slices.ContainsFunc(cmp.Or(f.home(), &Block{}).Directives, func(directive Directive) bool {
		return slices.Contains([]string{"header", "dnssec", "minimal"}, directive.Words[0])
	})
}

// readNumber parses text into number, and reports whether it could. If not, number stays as it is.
func readNumber(text string, number *int) bool {
	parsed, err := strconv.Atoi(text)
	if err == nil {
		*number = parsed
	}
	return err == nil
}
