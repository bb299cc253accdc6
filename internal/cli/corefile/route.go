package corefile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/dns/config"

	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"
)

const standardPort = ":53"

// Route is where a Corefile sends the queries for a zone. If nothing is set, no directive takes them.
type Route struct {
	// Plugin is true if the clusterset plugin answers the queries.
	Plugin bool
	// Targets are the servers to which the queries are forwarded.
	Targets []string
}

// Reaches reports whether the queries are forwarded, and only to port 53 of some addresses.
func (r Route) Reaches(addrs []string) bool {
	return len(r.Targets) > 0 && !slices.ContainsFunc(r.Targets, func(target string) bool {
		host := strings.Trim(strings.TrimSuffix(strings.TrimPrefix(target, "dns://"), "]:53"), "[")
		return !slices.Contains(addrs, host) && !slices.Contains(addrs, strings.TrimSuffix(host, ":53"))
	})
}

// Route follows a zone through an expanded file: to the block with the longest match, and then along CoreDNS's order of plugins.
func (f *File) Route(zone string) Route {
	block := f.blockFor(zone)
	if block == nil {
		return Route{}
	}
	if block.Find(config.Directive) != nil {
		settings, err := f.settingsOf(*block)
		// A directive that cannot be parsed counts as the plugin's rule. Settings reports its error.
		if err != nil || plugin.Zones(settings.Zones).Matches(zone) != "" {
			return Route{Plugin: true}
		}
	}
	kubernetes := block.Find("kubernetes")
	if kubernetes != nil && matches(kubernetes.arguments(), zone) && !slices.Contains(kubernetes.Words, "fallthrough") {
		return Route{}
	}
	for _, directive := range block.Directives {
		arguments := directive.arguments()
		if directive.Words[0] == "forward" && len(arguments) > 1 && matches(arguments[:1], zone) &&
			!matches(f.option(directive, "except"), zone) {
			return Route{Targets: arguments[1:]}
		}
	}
	return Route{}
}

// NamesInside returns the names below a zone that have a rule of their own: a server block or a forward directive.
func (f *File) NamesInside(zone string) (names []string) {
	for _, block := range f.Blocks {
		names = append(names, block.zones()...)
		for _, directive := range block.Directives {
			if directive.Words[0] == "forward" && len(directive.arguments()) > 0 {
				names = append(names, Block{Keys: directive.arguments()[:1]}.zones()...)
			}
		}
	}
	return strictlyBelow(zone, names)
}

// HasOwnRoute reports whether pods' queries for a name go another way than those for the zone around it.
func (f *File) HasOwnRoute(name, zone string) bool {
	return f.blockFor(name) != f.blockFor(zone) || !slices.Equal(f.Route(name).Targets, f.Route(zone).Targets)
}

// NamesAnsweredFirst returns the names below a zone that hosts or template answers in the zone's block. Both come before the plugin.
func (f *File) NamesAnsweredFirst(zone string) (names []string) {
	for _, directive := range cmp.Or(f.blockFor(zone), &Block{}).Directives {
		switch directive.Words[0] {
		case "hosts":
			names = append(names, directive.Words[1:]...)
		case "template":
			names = append(names, directive.arguments()...)
		}
	}
	return strictlyBelow(zone, names)
}

func strictlyBelow(zone string, names []string) (below []string) {
	for _, name := range names {
		name = dns.CanonicalName(name)
		if name != zone && dns.IsSubDomain(zone, name) && !slices.Contains(below, name) {
			below = append(below, name)
		}
	}
	return below
}

// blockFor returns the server block that gets pods' queries for a zone, or nil. It passes over blocks on another port, and over the
// shortcut's block, whose view takes only some names.
func (f *File) blockFor(zone string) (best *Block) {
	port := standardPort
	if f.home() != nil {
		port = cmp.Or(f.home().port(), standardPort)
	}
	longest := ""
	for i, block := range f.Blocks {
		match := plugin.Zones(block.zones()).Matches(zone)
		if !block.isSnippet() && !block.isShortcut() && cmp.Or(block.port(), standardPort) == port && len(match) > len(longest) {
			best = &f.Blocks[i]
			longest = match
		}
	}
	return best
}

// home returns the file's main server block, or nil. That is the one with the kubernetes plugin. In a cache on the node it is the one
// for the root zone, or else the first that forwards.
func (f *File) home() *Block {
	i := slices.IndexFunc(f.Blocks, func(block Block) bool { return !block.isSnippet() && block.Find("kubernetes") != nil })
	if i < 0 {
		i = slices.IndexFunc(f.Blocks, func(block Block) bool { return block.Serves(".") })
	}
	if i < 0 {
		i = slices.IndexFunc(f.Blocks, func(block Block) bool { return !block.isSnippet() && block.Find("forward") != nil })
	}
	if i < 0 {
		return nil
	}
	return &f.Blocks[i]
}

// RepeatedZone returns a zone that two blocks of an expanded file serve on one port and address, or "". CoreDNS refuses such a file.
func (f *File) RepeatedZone() string {
	type listener struct{ zone, port, bind string }
	seen := map[listener]bool{}
	for _, block := range f.Blocks {
		if block.isSnippet() || block.Find("view") != nil {
			continue
		}
		var bind string
		directive := block.Find("bind")
		if directive != nil {
			bind = strings.Join(directive.arguments(), " ")
		}
		for _, key := range slices.DeleteFunc(slices.Clone(block.Keys), isEncrypted) {
			one := Block{Keys: []string{key}}
			for _, zone := range one.zones() {
				l := listener{zone, cmp.Or(one.port(), standardPort), bind}
				if seen[l] {
					return zone
				}
				seen[l] = true
			}
		}
	}
	return ""
}

func isEncrypted(key string) bool {
	return strings.Contains(key, "://") && !strings.HasPrefix(key, "dns://")
}

// Has reports whether any block has the directive.
func (f *File) Has(directive string) bool {
	return slices.ContainsFunc(f.Blocks, func(block Block) bool { return block.Find(directive) != nil })
}

func (d Directive) arguments() []string {
	end := slices.Index(d.Words, "{")
	if end < 0 {
		return d.Words[1:]
	}
	return d.Words[1:end]
}

// option returns the arguments of one of the lines in a directive's own block.
func (f *File) option(directive Directive, name string) (arguments []string) {
	for _, line := range f.optionLines(directive, name) {
		arguments = append(arguments, textsOf(line)...)
	}
	return arguments
}

func textsOf(tokens []token) (texts []string) {
	for _, t := range tokens {
		texts = append(texts, t.text)
	}
	return texts
}

// optionLines returns the arguments of each line with that name in a directive's own block.
func (f *File) optionLines(directive Directive, name string) (lines [][]token) {
	tokens := f.tokensOf(directive)
	inOption := false
	for i := 1; i < len(tokens); i++ {
		switch {
		case tokens[i].startsLine || tokens[i].text == "}" || tokens[i-1].text == "{":
			inOption = tokens[i].text == name
			if inOption {
				lines = append(lines, nil)
			}
		case inOption:
			lines[len(lines)-1] = append(lines[len(lines)-1], tokens[i])
		}
	}
	return lines
}

// tokensOf returns a directive's tokens, with their offsets in the file.
func (f *File) tokensOf(directive Directive) []token {
	tokens := tokenise(f.Text[directive.start:directive.end])
	for i := range tokens {
		tokens[i].start += directive.start
		tokens[i].end += directive.start
	}
	return tokens
}

func matches(names []string, zone string) bool {
	return plugin.Zones(Block{Keys: names}.zones()).Matches(zone) != ""
}

// ListensOnLoopback reports whether the block that pods ask is bound to all addresses, or to the loopback address among others.
func (f *File) ListensOnLoopback() bool {
	if f.home() == nil || f.home().Find("bind") == nil {
		return true
	}
	return slices.ContainsFunc(f.home().Find("bind").arguments(), func(bound string) bool {
		return slices.Contains([]string{"0.0.0.0", "::", "127.0.0.1", "::1", "lo"}, bound)
	})
}
