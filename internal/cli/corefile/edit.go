package corefile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/dns/config"

	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"
)

const (
	beginMark = "# clusterset: begin"
	endMark   = "# clusterset: end"
)

var marked = regexp.MustCompile(`(?ms)^[ \t]*` + beginMark + `\r?\n.*?^[ \t]*` + endMark + `\r?(?:\n|\z)`)

// Wiring says how a cluster's DNS is to answer for the plugin's zones: by running the plugin, or by forwarding to it.
type Wiring struct {
	// Zones have their final dots.
	Zones []string
	// Forward has the addresses of the plugin's own Deployment. If it is empty, the plugin runs in place.
	Forward []string
	// Options are the lines of the plugin's block, if it runs in place.
	Options []string
	// Shortcut is the cluster's domain if the plugin is to answer names that have a pod's first search domain appended, and else empty.
	Shortcut string
	// Force adds a server block even if an imported file might have one for the zone.
	Force bool
}

// Enabled returns the file's text with the wiring added, in place of any that an earlier call added.
func (f *File) Enabled(wiring Wiring) (string, error) {
	clean, err := f.Unmarked()
	if err != nil {
		return "", err
	}
	done, err := clean.DoneByHand(wiring)
	if done || err != nil {
		return f.Text, err
	}
	text, err := clean.add(wiring)
	if err != nil {
		return "", err
	}
	return text, f.check(text)
}

// Unmarked returns the file without the lines that Enabled adds.
func (f *File) Unmarked() (*File, error) { return Parse(f.Name, WithoutMarked(f.Text)) }

// HasOurRule reports whether Enabled has given the file a server block for a zone, wherever that leads.
func (f *File) HasOurRule(zone string) bool {
	return slices.ContainsFunc(marked.FindAllStringIndex(f.Text, -1), func(span []int) bool {
		block := f.blockFor(zone)
		return block != nil && span[0] <= block.start && block.end <= span[1]
	})
}

// DoneByHand reports whether a file without our marked lines has the wiring already. It fails if other lines conflict with the wiring.
func (f *File) DoneByHand(wiring Wiring) (bool, error) {
	if f.Has(config.Directive) && len(wiring.Forward)+len(wiring.options()) == 0 {
		return true, nil
	}
	if len(wiring.Forward) > 0 &&
		!slices.ContainsFunc(wiring.Zones, func(zone string) bool { return !f.Route(zone).Reaches(wiring.Forward) }) {
		return true, nil
	}
	inTheWay := slices.ContainsFunc(f.Blocks, func(block Block) bool { return slices.ContainsFunc(wiring.Zones, block.Serves) })
	if inTheWay || f.Has(config.Directive) {
		return false, fmt.Errorf("%s, or a file that it imports, has lines for %s that this command did not add: edit or remove them by hand",
			f.Name, wiring.names(""))
	}
	return false, nil
}

func (f *File) check(text string) error {
	parsed, err := Parse(f.Name, text)
	if err == nil {
		_, err = parsed.Settings()
	}
	return err
}

func (f *File) add(wiring Wiring) (string, error) {
	if len(wiring.Forward) == 0 && f.AnswersBeside(wiring.Zones) {
		at, indent, startsLine := f.lineStart(f.home().Find("kubernetes").start)
		if startsLine {
			return f.Text[:at] + f.mark(wiring.directive(), indent) + f.Text[at:], nil
		}
	}
	if f.Imports && !wiring.Force {
		const danger = "%s imports other files, and CoreDNS would not start if one has a block for %s too: if none has, pass --force"
		return "", fmt.Errorf(danger, f.Name, wiring.names(""))
	}
	block, err := f.ServerBlock(wiring)
	return Prepend(block, f.Text), err
}

// Prepend puts a server block at the start of a file's text, where it does not matter how the file ends.
func Prepend(block, text string) string {
	rest := strings.TrimPrefix(text, byteOrderMark)
	return text[:len(text)-len(rest)] + block + rest
}

// ServerBlock returns the wiring as a marked block of its own, which listens where the file's main block does.
func (f *File) ServerBlock(wiring Wiring) (string, error) {
	home := f.home()
	if home == nil || (len(wiring.Forward) == 0 && home.Find("kubernetes") == nil) {
		return "", fmt.Errorf("%s has no kubernetes directive, so it is not the cluster's DNS: name that with --corefile", f.Name)
	}
	lines := f.blockLines(wiring.Zones, wiring.directive())
	if wiring.Shortcut != "" && len(wiring.Forward) > 0 {
		lines = append(lines, f.ShortcutBlock(wiring)...)
	}
	block := f.mark(lines, "")
	return block, f.check(block)
}

func (f *File) blockLines(zones, directives []string) []string {
	// The main block may take its bind directive from a snippet.
	if expanded, _, err := f.Expanded(func(string, bool) (string, bool) { return "", false }); err == nil {
		f = expanded
	}
	home := f.home()
	// Without prometheus, the cluster's DNS would count none of the block's queries, and no alert would see them fail.
	for _, name := range []string{"prometheus", "bind"} {
		if inherited := home.Find(name); inherited != nil {
			directives = slices.Insert(directives, 0, f.Text[inherited.start:inherited.end])
		}
	}
	if home.Find("errors") != nil {
		directives = slices.Insert(directives, 0, "errors")
	}
	return slices.Concat([]string{Wiring{Zones: zones}.names(home.port()) + " {"}, indented(directives), []string{"}"})
}

func (f *File) mark(lines []string, indent string) string {
	return indent + strings.Join(slices.Concat([]string{beginMark}, lines, []string{endMark}), f.newline()+indent) + f.newline()
}

func (f *File) newline() string {
	if strings.Contains(f.Text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// names joins the zones with spaces, each without its final dot and with the suffix.
func (w Wiring) names(suffix string) string {
	names := make([]string, len(w.Zones))
	for i, zone := range w.Zones {
		names[i] = strings.TrimSuffix(zone, ".") + suffix
	}
	return strings.Join(names, " ")
}

// Block returns the wiring as the two parts of a server block: its zones, each with the port, and its body with the braces.
func (w Wiring) Block(port string) (addresses, body string) {
	return w.names(port), "{\n" + strings.Join(indented(w.directive()), "\n") + "\n}"
}

func (w Wiring) directive() []string {
	if len(w.Forward) > 0 {
		return []string{"forward . " + strings.Join(w.Forward, " ")}
	}
	line := config.Directive
	if !slices.Equal(w.Zones, []string{config.DefaultZone}) {
		line += " " + w.names("")
	}
	if len(w.options()) == 0 {
		return []string{line}
	}
	return slices.Concat([]string{line + " {"}, indented(w.options()), []string{"}"})
}

// Disabled returns the text without what Enabled and WithSelector add, and without any other clusterset directive.
func (f *File) Disabled() (string, error) {
	clean, err := f.Unmarked()
	if err != nil {
		return "", errors.Join(errors.New("the lines between our marks have been edited: remove them by hand"), err)
	}
	text := clean.Text
	for _, block := range slices.Backward(clean.Blocks) {
		directive := block.Find(config.Directive)
		if directive != nil {
			text = cut(text, directive.start, directive.end)
		}
	}
	return withoutSelector(text), nil
}

// cut removes a part of a text, with its lines if nothing else stands on them.
func cut(text string, start, end int) string {
	lineStart := strings.LastIndexByte(text[:start], '\n') + 1
	lineEnd := min(indexFrom(text, end, "\n")+1, len(text))
	if strings.TrimSpace(text[lineStart:start]+text[end:lineEnd]) == "" {
		start, end = lineStart, lineEnd
	}
	return text[:start] + text[end:]
}

// DisabledImport is Disabled for a file that a Corefile imports, either at its top level or into a server block.
func DisabledImport(name, text string, inBlock bool) (string, error) {
	text = WithoutMarked(text)
	if !strings.Contains(text, config.Directive) {
		return text, nil
	}
	var before, after string
	if inBlock {
		before, after = ". {\n", "\n}"
	}
	file, err := Parse(name, before+text+after)
	if err != nil {
		return "", err
	}
	text, err = file.Disabled()
	if err != nil {
		return "", err
	}
	// Cutting a directive on the last line also cuts the line break that was added, so the two additions may now overlap.
	return text[len(before):max(len(before), len(text)-len(after))], nil
}

// WithoutMarked returns a text without the lines that Enabled adds.
func WithoutMarked(text string) string {
	rest := strings.TrimPrefix(text, byteOrderMark)
	return text[:len(text)-len(rest)] + marked.ReplaceAllString(rest, "")
}

// lineStart returns where the offset's line begins, what stands before the offset, and whether that is only indentation.
func (f *File) lineStart(offset int) (at int, before string, blank bool) {
	at = strings.LastIndexByte(f.Text[:offset], '\n') + 1
	return at, f.Text[at:offset], strings.TrimSpace(f.Text[at:offset]) == ""
}

// Serves reports whether the block is for exactly that zone.
func (b Block) Serves(zone string) bool { return slices.Contains(b.zones(), zone) }

func (b Block) receives(zones []string) bool {
	return !slices.ContainsFunc(zones, func(zone string) bool {
		return !slices.ContainsFunc(b.zones(), func(parent string) bool { return dns.IsSubDomain(parent, zone) })
	})
}

func (b Block) zones() (zones []string) {
	for _, key := range b.Keys {
		key = portSuffix.ReplaceAllString(key, "")
		if key != "" {
			zones = append(zones, plugin.Host(key).NormalizeExact()...)
		}
	}
	return zones
}

var portSuffix = regexp.MustCompile(`:(\d+|\{\$\w+\})$`)

func (b Block) port() string {
	if len(b.Keys) == 0 {
		return ""
	}
	return portSuffix.FindString(b.Keys[0])
}

func indented(lines []string) []string {
	out := make([]string, len(lines))
	for i, line := range lines {
		out[i] = "    " + line
	}
	return out
}
