package ledger

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"
)

var resting = Claim{
	Addr: netip.MustParseAddr("243.0.0.2"), Owner: model.Key{Namespace: "demo", Name: "old"},
	State: Quarantined, Preset: true, Released: time.Date(2026, 12, 25, 7, 30, 0, 0, time.UTC),
}

func fixture[T any](t *testing.T, name string) *T {
	t.Helper()
	object := new(T)
	content, err := os.ReadFile("testdata/v1/" + name)
	if err == nil {
		err = yaml.UnmarshalStrict(content, object)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestVersion1Claim(t *testing.T) {
	t.Parallel()
	object, want := fixture[networkingv1.IPAddress](t, "claim.yaml"), resting
	want.Precondition = Precondition{2, "412"}
	got := ReadClaim(object, "clusterset")
	if *got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	written := want.Object("clusterset")
	if !reflect.DeepEqual(written, object) {
		t.Errorf("it is written as %+v", written)
	}
	if !ReadClaim(object, "").Foreign {
		t.Error("a single cluster's allocator takes a hub's claim for its own")
	}
	object.Annotations[releasedAnnotation] = "yesterday"
	state := ReadClaim(object, "clusterset").State
	if state != Held {
		t.Errorf("a claim with a damaged date is %s", state)
	}
	object.Annotations[formatAnnotation] = "2"
	if !ReadClaim(object, "clusterset").Foreign {
		t.Error("a claim of a later format would be changed")
	}
}

func TestVersion1File(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	file, err := OpenFile(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	claims := file.Claims()
	if len(claims) != 2 || claims[resting.Addr] != resting || claims[resting.Addr.Prev()].State != Held {
		t.Errorf("got %+v", claims)
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	} else if err := os.WriteFile(dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	err = file.Store(map[netip.Addr]Claim{})
	if err == nil || len(file.Claims()) != 2 {
		t.Errorf("a write that cannot succeed gives %v and leaves %v", err, file.Claims())
	}
}

func TestADeletedFolderComesBackWithItsLock(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "state")
	file, err := OpenFile(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	addr := netip.MustParseAddr("243.0.0.1")
	if err := errors.Join(os.RemoveAll(dir), file.Store(map[netip.Addr]Claim{addr: {Addr: addr, State: Held}})); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenFile(dir); err == nil || !strings.Contains(err.Error(), "cannot lock") {
		t.Errorf("a second writer got %v", err)
	}
}
