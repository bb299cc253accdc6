//go:build linux

package pods

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// lesson is one sh block of docs/tutorial.md, and the output that the page shows below it, if any.
type lesson struct{ heading, commands, output string }

var headingOrLesson = regexp.MustCompile("(?m)^## (.+)$|^```sh\n([^`]*)```\n(?:\n```txt\n([^`]*)```\n)?")

func readTutorial(t *testing.T) (lessons []lesson) {
	t.Helper()
	text, err := os.ReadFile(bed.Repo("docs", "tutorial.md"))
	bed.Must(t, err)
	heading := ""
	for _, match := range headingOrLesson.FindAllStringSubmatch(string(text), -1) {
		if match[1] != "" {
			heading = match[1]
		} else {
			lessons = append(lessons, lesson{heading, match[2], match[3]})
		}
	}
	bed.Must(t, bed.Equal("the blocks that were read", len(lessons), strings.Count(string(text), "```sh")))
	return lessons
}

var (
	// varying matches the words that differ from run to run: an address, a time, a duration, and the administrator's name.
	varying = regexp.MustCompile(`^(\d+(\.\d+){3}|\d{4}-\S+Z|([\d.]+(ms|s|m|h|d))+|kubernetes-admin)$`)
	// onlyReads matches the commands that the reader is told to repeat if a change has yet to spread.
	onlyReads = regexp.MustCompile(`^(kubectl .*(wget|members|explain|status|events).*\n)+$`)
	loadImage = regexp.MustCompile(`(?m)^kind load docker-image (\S+) .*\n`)
)

// checkOutput returns an error unless the output has the lines that the page shows, with others only in the place of "...".
func (l lesson) checkOutput(output string) error {
	if l.output == "" {
		return nil
	}
	pattern := `^`
	for line := range strings.Lines(l.output) {
		words := strings.Fields(line)
		for i, word := range words {
			words[i] = regexp.QuoteMeta(word)
			if varying.MatchString(word) {
				words[i] = `\S+`
			}
		}
		if line == "...\n" {
			pattern += `(.*\n)*`
		} else {
			pattern += strings.Join(words, ` +`) + `\n`
		}
	}
	if !regexp.MustCompile(pattern).MatchString(output) {
		return fmt.Errorf("the tutorial shows:\n%sbut this:\n%sprints:\n%s", l.output, l.commands, output)
	}
	return nil
}

// testTheTutorial runs the page as a reader would, apart from what makes and deletes the clusters with kind.
func testTheTutorial(t *testing.T, w *world) { //nolint:thelper // A scenario is a test, and not a helper.
	o := w.operator(t, w.current, w.west)
	onNode := strings.NewReplacer("docker exec east-control-plane", fmt.Sprint("nsenter --net --target ", w.east.init.PID()))
	for _, l := range readTutorial(t) {
		if l.heading == "1. Make two clusters" || strings.HasPrefix(l.commands, "kind delete") {
			continue
		}
		script := "set -e\n" + onNode.Replace(loadImage.ReplaceAllString(l.commands, ""))
		if onlyReads.MatchString(l.commands) {
			eventually(t, func() error {
				output, err := o.try(script)
				if err != nil {
					return err
				}
				return l.checkOutput(output)
			})
		} else {
			bed.Must(t, l.checkOutput(o.run(script)))
		}
		if load := loadImage.FindStringSubmatch(l.commands); load != nil {
			w.push(t, load[1])
		}
	}
	for _, c := range w.clusters() {
		c.expectNothingLeft(t, w.pristine[c])
	}
}
