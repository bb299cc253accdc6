package corefile

import (
	"regexp"
	"slices"
)

// lighthouseMarks matches what Submariner's operator writes into a Corefile. It writes no marks into a ConfigMap for custom blocks.
var lighthouseMarks = regexp.MustCompile(`(?ms)^#lighthouse-start.*?^#lighthouse-end[^\n]*\n?`)

// LighthouseZones returns the zones of Lighthouse's server blocks. Those are the blocks between its marks, and the ones that only
// forward to addrs.
func (f *File) LighthouseZones(addrs []string) (zones []string) {
	marks := lighthouseMarks.FindAllStringIndex(f.Text, -1)
	for _, block := range f.Blocks {
		isMarked := slices.ContainsFunc(marks, func(span []int) bool { return span[0] <= block.start && block.end <= span[1] })
		if isMarked || block.onlyForwardsTo(addrs) {
			zones = append(zones, block.zones()...)
		}
	}
	return zones
}

// WithoutLighthouse returns the file without the blocks that LighthouseZones finds.
func (f *File) WithoutLighthouse(addrs []string) (*File, error) {
	unmarked, err := Parse(f.Name, lighthouseMarks.ReplaceAllString(f.Text, ""))
	if err != nil {
		return nil, err
	}
	text := unmarked.Text
	for _, block := range slices.Backward(unmarked.Blocks) {
		if block.onlyForwardsTo(addrs) {
			text = cut(text, block.start, block.end)
		}
	}
	return Parse(f.Name, text)
}

// ForwardsTo reports whether any block sends its zones to one of some addresses.
func (f *File) ForwardsTo(addrs []string) bool {
	return slices.ContainsFunc(f.Blocks, func(block Block) bool { return Route{Targets: block.ForwardTargets()}.Reaches(addrs) })
}

// plainDirectives change no question and no answer, so nothing is lost with a block that has no others.
var plainDirectives = []string{"forward", "bind", "bufsize", "cache", "errors", "loadbalance", "log", "loop", "prometheus", "reload"}

// onlyForwardsTo reports whether the block does nothing but send its own zones to some addresses.
func (b Block) onlyForwardsTo(addrs []string) bool {
	doesMore := slices.ContainsFunc(b.Directives, func(d Directive) bool { return !slices.Contains(plainDirectives, d.Words[0]) })
	return !b.isSnippet() && !b.Serves(".") && !doesMore && Route{Targets: b.ForwardTargets()}.Reaches(addrs)
}

// ForwardTargets returns where the block's first forward directive sends queries.
func (b Block) ForwardTargets() []string {
	forward := b.Find("forward")
	if forward == nil || len(forward.arguments()) == 0 {
		return nil
	}
	return forward.arguments()[1:]
}
