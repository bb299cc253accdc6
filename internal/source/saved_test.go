package source

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
)

const fixtureSource = "https://10.96.0.1:443"

type warnings []string

func (*warnings) Infof(string, ...any) {}

func (w *warnings) Warningf(format string, args ...any) {
	*w = append(*w, fmt.Sprintf(format, args...))
}

func restore(t *testing.T, content string) (*Store, warnings) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, snapshotFile), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	var logged warnings
	store := NewStore(logs.To(&logged))
	store.Restore(dir, fixtureSource)
	return store, logged
}

// fixture returns a file that version 1 wrote, and the same without its checksum.
func fixture(tb testing.TB) (whole, body string) {
	tb.Helper()
	content, err := os.ReadFile("testdata/snapshot-v1.jsonl")
	if err != nil {
		tb.Fatal(err)
	}
	body, _, _ = strings.Cut(string(content), `{"sha256"`)
	return string(content), body
}

func sealed(body string) string {
	return fmt.Sprintf("%s{\"sha256\":\"%x\"}\n", body, sha256.Sum256([]byte(body)))
}

func TestVersion1OpensWhole(t *testing.T) {
	t.Parallel()
	whole, _ := fixture(t)
	store, logged := restore(t, whole)
	snapshot := newReader(store, Filter{}).catchUp()
	for _, want := range []string{
		"A\t243.0.0.1",
		"AAAA\tfd00:243::1",
		"80 web.demo.svc",
		"5432 db-0.east.db.demo.svc",
		"A\t10.1.0.1",
		`"junk"`,
	} {
		if len(logged) > 0 || snapshot.Phase != model.Saved || !strings.Contains(dump(snapshot), want) {
			t.Fatalf("warnings %q, or no %q in:\n%s", logged, want, dump(snapshot))
		}
	}
	db := model.Key{Namespace: "demo", Name: "db"}
	place := store.slicesOf[db].list()[0].Endpoints[0].Place
	if place != model.PlaceOf("node-1", "zone-a") || !store.imports.items[db].Traffic.PrefersNode() {
		t.Errorf("the locality of %s is lost", db)
	}
}

func TestSavedStateAnswersAsLiveDataDid(t *testing.T) {
	t.Parallel()
	live, dir := NewStore(logs.Logger{}), t.TempDir()
	if _, err := live.ReadFiles([]string{"../../testdata/cases"}); err != nil {
		t.Fatal(err)
	} else if err := live.Restore(dir, fixtureSource).save(); err != nil {
		t.Fatal(err)
	}
	restored := NewStore(logs.Logger{})
	restored.Restore(dir, fixtureSource)
	got, want := dump(newReader(restored, Filter{}).catchUp()), dump(newReader(live, Filter{}).catchUp())
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestUnusableStateCostsOneWarning(t *testing.T) {
	t.Parallel()
	whole, body := fixture(t)
	for content, want := range map[string]string{
		"":   "damaged",
		body: "checksum",
		strings.Replace(whole, "243.0.0.1", "243.0.0.2", 1):            "checksum",
		sealed(strings.Replace(body, `"version":1`, `"version":2`, 1)): "format version 2",
		sealed(strings.Replace(body, "10.96.0.1", "10.97.0.1", 1)):     "saved from",
		sealed(strings.Replace(body, `"db-0"`, `"db..0"`, 1)):          "not a valid object",
		sealed(strings.Replace(body, `"243.0.0.1"`, `"127.0.0.1"`, 1)): "not a valid object",
	} {
		store, logged := restore(t, content)
		if len(logged) != 1 || !strings.Contains(logged[0], want) || newReader(store, Filter{}).catchUp().Phase != model.Unsynced {
			t.Errorf("got %q, want one warning with %q and no data", logged, want)
		}
	}
}

// The fuzzed content is given a correct checksum, as otherwise every input would be refused for that alone.
func FuzzSavedState(f *testing.F) {
	_, body := fixture(f)
	f.Add(body)
	f.Fuzz(func(t *testing.T, body string) {
		store, _ := restore(t, sealed(body))
		checkPackable(t, newReader(store, Filter{}).catchUp())
	})
}

func TestLateNamespacesAreAChangeToSave(t *testing.T) {
	t.Parallel()
	store, key := NewStore(logs.Logger{}), model.Key{Namespace: "demo", Name: "web"}
	store.imports.Replace(map[model.Key]*model.Import{key: {Key: key}})
	store.slices.Replace(nil)
	saver := store.Subscribe(Filter{}, model.Live)
	saver.Poll()
	store.namespaces.Replace(map[model.Key]*namespace{{Name: "demo"}: {Name: "demo"}})
	_, changed := saver.Poll()
	if !changed {
		t.Error("saved state would lack the labels that namespace_labels needs")
	}
}
