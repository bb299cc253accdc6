package manifest

import (
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// These tests give the libraries and this package the same file. If a library comes to do as well, one fails, and our code can go.

const objectHead = "apiVersion: v1\nkind: K\n"

// readWithLibrary is countObjects by way of apimachinery's reader. It also returns the size of the JSON that it made.
func readWithLibrary(text string) (count, jsonBytes int, err error) {
	decoder := kubeyaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096)
	for ; ; count++ {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return count, jsonBytes, nil
		}
		if err == nil {
			err = json.Unmarshal(document, &struct{ Ports []int }{})
		}
		if err != nil {
			return count, jsonBytes, err
		}
		jsonBytes += len(document)
	}
}

func TestTheLibraryDoesNotNameTheLineOfAnError(t *testing.T) {
	t.Parallel()
	const jsonObject = "{\"apiVersion\": \"v1\",\n\"kind\": \"K\"}\n"
	for fault, text := range map[string]string{
		"bad YAML":           objectHead + "---\n" + objectHead + "\na: b: c\n",
		"a bad type in YAML": objectHead + "---\n" + objectHead + "\nports: a\n",
		"a bad type in JSON": jsonObject + jsonObject + "{\"apiVersion\": \"v1\",\n\"kind\": \"K\",\n\"ports\": \"a\"}",
	} {
		_, ours := countObjects(text)
		_, _, theirs := readWithLibrary(text)
		if ours == nil || !strings.HasPrefix(ours.Error(), "a.yaml:7: ") || theirs == nil || strings.Contains(theirs.Error(), "7") {
			t.Errorf("%s on line 7: we say %q, and the library %q", fault, ours, theirs)
		}
	}
}

func TestTheLibraryMissesDocumentsInUTF16(t *testing.T) {
	t.Parallel()
	text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(objectHead + "---\n" + objectHead)
	ours, err := countObjects(text)
	theirs, _, _ := readWithLibrary(text)
	if err != nil || ours != 2 || theirs == 2 {
		t.Errorf("of two objects we read %d (%v), and the library %d", ours, err, theirs)
	}
}

func TestTheLibraryExpandsAliasesOfALongStringWithoutBound(t *testing.T) {
	t.Parallel()
	text := objectHead + "a: &a " + strings.Repeat("x", 8<<10) + "\nb: [" + strings.Repeat("*a,", 600) + "]\n"
	_, ours := countObjects(text)
	_, jsonBytes, _ := readWithLibrary(text)
	if !errors.Is(ours, errTooLarge) || jsonBytes <= maxAliasedBytes {
		t.Errorf("of %d bytes we say %q, and the library makes %d", len(text), ours, jsonBytes)
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// It reads the size of the heap, so it does not run in parallel.
func TestTheLibraryHoldsAWholeListInMemory(t *testing.T) {
	text := []byte(longList("", ""))
	before := liveBytes()
	var ours, items int64
	oursErr := Parse("a.yaml", text, func(Object) error {
		items++
		if items == 100 {
			ours = liveBytes() - before
		}
		return nil
	})
	var tree yaml.Node
	theirsErr := yaml.Unmarshal(text, &tree)
	theirs := liveBytes() - before
	runtime.KeepAlive(&tree)
	if oursErr != nil || theirsErr != nil || items < 100 || ours > theirs/5 {
		t.Errorf("for %d items we hold %d bytes (%v), and the library %d (%v)", items, ours, oursErr, theirs, theirsErr)
	}
}
