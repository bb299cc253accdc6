package source

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source/manifest"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	webYAML = "apiVersion: multicluster.x-k8s.io/v1beta1\nkind: ServiceImport\nmetadata:\n  name: web\nspec:\n  type: ClusterSetIP\n  ips: [243.0.0.1]\n"
	webBody = `"metadata":{"name":"web"},"spec":{"type":"ClusterSetIP","ips":["243.0.0.1"]}`
	webJSON = `{"apiVersion":"multicluster.x-k8s.io\/v1alpha1","kind":"ServiceImport",` + webBody + `}`
)

func utf16LE(text string) string {
	encoded := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

var goodForms = map[string]string{
	"plain":           webYAML,
	"CRLF and a BOM":  "\ufeff" + strings.ReplaceAll(webYAML, "\n", "\r\n"),
	"UTF-16":          utf16LE(webYAML),
	"empty documents": "---\n# nothing\n---\n" + webYAML + "...\n---\n",
	"other kinds":     "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: 7}\n---\n{apiVersion: other.io/v1, kind: ServiceImport}\n---\n" + webYAML,
	"an export":       "{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceExport}\n---\n" + webYAML,
	"the last wins":   strings.Replace(webYAML, "243.0.0.1", "243.0.0.9", 1) + "---\n" + webYAML,
	"anchors":         strings.Replace(webYAML, "spec:\n", "x: &base {type: Headless, ips: [243.0.0.9]}\nspec:\n  <<: *base\n", 1),
	"YAML 1.1":        webYAML + "---\n{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: e}, endpoints: [{conditions: {ready: yes}}]}",
	"a JSON stream":   `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"a"}}` + "\n\t" + webJSON,
	"a List":          `{"apiVersion":"v1","kind":"List","items":[` + webJSON + `]}`,
	"a typed list":    `{"apiVersion":"multicluster.x-k8s.io/v1beta1","kind":"ServiceImportList","items":[{` + webBody + `}]}`,
}

var brokenForms = map[string]string{
	"all.yaml:3: found character":                       "kind: List\nitems:\n\t- x\n",
	"all.yaml:7: spec.ips must be":                      strings.Replace(webYAML, "[243.0.0.1]", "243.0.0.1", 1),
	"all.yaml:4: spec.ports.port must be":               "kind: List\nitems:\n- " + webJSON[:1] + "kind: ServiceImport, apiVersion: multicluster.x-k8s.io/v1beta1,\n  spec: {ports: [{port: http}]}}\n",
	"all.yaml:9: the object needs a kind":               webYAML + "---\nname: x\n",
	"all.yaml:1: the ServiceImport needs metadata":      strings.Replace(webYAML, "  name: web\n", "", 1),
	`all.yaml:1: the ServiceImport "default/Web" needs`: strings.Replace(webYAML, "web", "Web", 1),
	"all.yaml:1: a ServiceImport must be of version":    strings.Replace(webYAML, "v1beta1", "v9", 1),
	`has no kind "serviceimport"`:                       strings.Replace(webYAML, "ServiceImport", "serviceimport", 1),
	"all.yaml:1: this is not a Kubernetes object":       "just words\n",
	"all.yaml:2: control characters":                    "kind: List\n\x00",
	"all.yaml:1: a key must be a plain value":           "name: {{ .Values.name }}\n",
	"all.yaml:1: nested past the limit of 128":          strings.Repeat("[", 500) + strings.Repeat("]", 500),
	"nested past the limit of 128 levels":               "a: &a [*a]\n",
	"all.yaml:8: YAML aliases expand past the limit":    aliasBomb(),
	"aliases expand past the limit of 2000000 nodes or 4 MiB": strings.Repeat(
		"---\napiVersion: v1\nkind: K\na: &a "+strings.Repeat("x", 1<<10)+"\nb: ["+strings.Repeat("*a,", 1<<10)+"]\n", 5),
}

func aliasBomb() string {
	text := "a: &a [1]\n"
	for name := 'b'; name < 'm'; name++ {
		text += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+",", 9) + "]\n"
	}
	return text
}

func load(t *testing.T, content string) (*cache.Snapshot, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "all.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	store := NewStore(logs.Logger{})
	_, err := store.ReadFiles([]string{path})
	return newReader(store, Filter{}).catchUp(), err
}

func TestManifestForms(t *testing.T) {
	t.Parallel()
	for form, content := range goodForms {
		snapshot, err := load(t, content)
		if err != nil || !strings.Contains(dump(snapshot), "web.default.svc.clusterset.local.\t0\tIN\tA\t243.0.0.1]") {
			t.Errorf("%s: %v\n%s", form, err, dump(snapshot))
		}
	}
}

func TestBrokenManifestsAreNamedWithTheirLine(t *testing.T) {
	t.Parallel()
	for want, content := range brokenForms {
		_, err := load(t, content)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestUnreadablePaths(t *testing.T) {
	t.Parallel()
	huge := filepath.Join(t.TempDir(), "huge.yaml")
	if err := os.WriteFile(huge, nil, 0o600); err != nil {
		t.Fatal(err)
	} else if err := os.Truncate(huge, manifest.MaxBytes+1); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		huge:             "huge.yaml: larger than the limit of 64 MiB",
		huge + ".absent": "huge.yaml.absent",
		os.DevNull:       "not a regular file",
	} {
		_, err := NewStore(logs.Logger{}).ReadFiles([]string{path})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAMissingPathKeepsItsContent(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "folder")
	if err := os.CopyFS(dir, os.DirFS("../../examples")); err != nil {
		t.Fatal(err)
	}
	store := NewStore(logs.Logger{})
	files, err := store.ReadFiles([]string{dir})
	if err != nil {
		t.Fatal(err)
	} else if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	problems := files.load(files.scan())
	if len(problems) != 1 || store.imports.items[model.Key{Namespace: "demo", Name: "db"}] == nil {
		t.Errorf("problems %v, imports %v", problems, store.imports.items)
	}
}

func TestABusyFileDelaysNoOtherAndAnEmptiedOneIsNamed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name, content string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("busy.yaml", strings.Replace(webYAML, "web", "busy", 1))
	write("web.yaml", webYAML)
	var logged warnings
	store := NewStore(logs.To(&logged))
	files, err := store.ReadFiles([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	write("web.yaml", "")
	earlier := files.scan()
	write("busy.yaml", "half written")
	problems := files.load(files.settled(earlier, files.scan()))
	if len(problems) > 0 || len(store.imports.items) != 1 || store.imports.items[model.Key{Namespace: "default", Name: "busy"}] == nil {
		t.Errorf("problems %v, imports %v", problems, store.imports.items)
	}
	if len(logged) != 1 || !strings.Contains(logged[0], "web.yaml now has no ServiceImport") {
		t.Errorf("logged %q", logged)
	}
}

func TestEditsToFilesGiveWhatReadingThemAfreshWould(t *testing.T) {
	t.Parallel()
	dir, d := t.TempDir(), dice{rand.New(rand.NewPCG(1, 0))}
	filter := Filter{NamespaceLabels: labels.SelectorFromSet(labels.Set{"kubernetes.io/metadata.name": "n0"})}
	store := NewStore(logs.Logger{})
	files, err := store.ReadFiles([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	edited := newReader(store, filter)
	for step := range 200 {
		name := filepath.Join(dir, fmt.Sprint(d.IntN(3), ".yaml"))
		// The padding changes the file's size at each step, so that every edit is noticed.
		text := "#" + strings.Repeat(" ", step)
		for range d.IntN(3) {
			key := d.key("s", 2)
			text += fmt.Sprintf("\n---\n{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {namespace: %s, name: %s},"+
				" spec: {type: ClusterSetIP, ips: [243.0.0.%d]}}", key.Namespace, key.Name, 1+step)
		}
		if d.IntN(4) == 0 {
			text += "\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: n0, labels: {kubernetes.io/metadata.name: other}}}"
		}
		err := os.WriteFile(name, []byte(text), 0o600)
		if d.IntN(5) == 0 {
			err = os.Remove(name)
		}
		fresh := NewStore(logs.Logger{})
		_, freshErr := fresh.ReadFiles([]string{dir})
		if err := errors.Join(append(files.load(files.scan()), err, freshErr)...); err != nil {
			t.Fatal(err)
		}
		got, want := dump(edited.catchUp()), dump(newReader(fresh, filter).catchUp())
		if got != want || len(store.namespaces.items) != len(fresh.namespaces.items) {
			t.Fatalf("step %d: got\n%s\nwant\n%s", step, got, want)
		}
	}
}

// checkPackable fails unless every record of the snapshot can be sent.
func checkPackable(t *testing.T, snapshot *cache.Snapshot) {
	t.Helper()
	for i := range responder.Zones {
		for records := range responder.Transfer(snapshot, &responder.Zones[i]) {
			wire, err := (&dns.Msg{Answer: records}).Pack()
			if err == nil {
				err = new(dns.Msg).Unpack(wire)
			}
			if err != nil {
				t.Fatalf("%v: %v", records, err)
			}
		}
	}
}

func FuzzManifest(f *testing.F) {
	for _, content := range goodForms {
		f.Add(content)
	}
	files, _ := filepath.Glob("../../testdata/cases/*.yaml")
	for _, file := range files {
		content, _ := os.ReadFile(file)
		f.Add(string(content))
	}
	f.Fuzz(func(t *testing.T, content string) {
		found := newObjects()
		if err := manifest.Parse("all.yaml", []byte(content), found.add); err != nil {
			if !strings.HasPrefix(err.Error(), "all.yaml:") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		store := NewStore(logs.Logger{})
		store.publish(found)
		for _, item := range store.savedItems() {
			if (item.Import != nil && !item.Import.Valid()) || (item.Slice != nil && !item.Slice.Valid()) {
				t.Fatalf("saved state would not load: %+v %+v", item.Import, item.Slice)
			}
		}
		checkPackable(t, newReader(store, Filter{}).catchUp())
	})
}
