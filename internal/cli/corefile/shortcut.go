package corefile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/dns/config"
)

const (
	shortcutOption = "shortcut"
	shortcutView   = "clusterset-shortcut"
	// longestName is the most characters that a DNS name can have, with its final dot.
	longestName = 254
)

// ShortcutBlock returns the server block by which a stock CoreDNS sends the plugin's Deployment the clusterset names that have a pod's
// first search domain appended. Its view leaves every other name to the cluster's own block.
func (f *File) ShortcutBlock(wiring Wiring) []string {
	zones := answer.NewZones(wiring.Zones).Forward()
	relay := answer.RelayDomain(zones[0])
	zone := strings.Join(zones, "|")
	if len(zones) > 1 {
		zone = "(" + zone + ")"
	}
	// A pattern that starts with plain text is found without running the matcher, so other names cost little.
	pattern := strings.ReplaceAll(".svc."+zone, ".", "[.]") + "[^.]+" + strings.ReplaceAll(".svc."+wiring.Shortcut, ".", "[.]") + "$"
	return f.blockLines([]string{"svc." + wiring.Shortcut}, []string{
		"view " + shortcutView + " {",
		"    expr name() matches '" + pattern + "'",
		fmt.Sprintf("    expr len(name()) <= %d", longestName-max(0, len(relay)-len(wiring.Shortcut))),
		"}",
		fmt.Sprintf("rewrite name suffix .%s .%s answer auto", wiring.Shortcut, relay),
		"forward . " + strings.Join(wiring.Forward, " "),
	})
}

func (b Block) isShortcut() bool {
	view := b.Find("view")
	return view != nil && slices.Equal(view.arguments(), []string{shortcutView})
}

// Shortcut returns the cluster domain for which the file has the shortcut, as a server block or as the plugin's option. It returns "" if
// there is none.
func (f *File) Shortcut() string {
	for _, block := range f.Blocks {
		if block.isShortcut() && len(block.zones()) > 0 {
			return strings.TrimPrefix(block.zones()[0], "svc.")
		}
	}
	// The caller that loads the file reports a block that cannot be parsed.
	all, _ := f.Settings()
	for _, settings := range all {
		if settings.Shortcut != "" {
			return settings.Shortcut
		}
	}
	return ""
}

// MarkedOptions returns the lines of the plugin's block, apart from the shortcut. It reports false unless Enabled has added that block.
func (f *File) MarkedOptions() (options []string, isMarked bool) {
	clean, err := f.Unmarked()
	if err != nil || clean.Has(config.Directive) {
		return nil, false
	}
	for _, block := range f.Blocks {
		directive := block.Find(config.Directive)
		if directive == nil {
			continue
		}
		lines := strings.Split(f.Text[directive.start:directive.end], "\n")
		for _, line := range lines[1:max(1, len(lines)-1)] {
			options = append(options, strings.TrimSpace(line))
		}
		return slices.DeleteFunc(options, isShortcutOption), true
	}
	return nil, false
}

func isShortcutOption(line string) bool {
	return slices.Index(strings.Fields(line), shortcutOption) == 0
}

// options returns the lines of the plugin's block.
func (w Wiring) options() []string {
	if w.Shortcut == "" || slices.ContainsFunc(w.Options, isShortcutOption) {
		return w.Options
	}
	return append(slices.Clip(w.Options), shortcutOption+" "+strings.TrimSuffix(w.Shortcut, "."))
}
