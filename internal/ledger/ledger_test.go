package ledger

import (
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"
)

var resting = Claim{
	Addr: netip.MustParseAddr("243.0.0.2"), Owner: model.Key{Namespace: "demo", Name: "old"},
	State: Resting, Preset: true, Released: time.Date(2026, 12, 25, 7, 30, 0, 0, time.UTC),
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
	want.Fence = Fence{2, "412"}
	if got := ReadClaim(object, "clusterset"); *got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if written := want.Object("clusterset"); !reflect.DeepEqual(written, object) {
		t.Errorf("it is written as %+v", written)
	}
	if !ReadClaim(object, "").Foreign {
		t.Error("a single cluster's allocator takes a hub's claim for its own")
	}
	object.Annotations[releasedAnnotation] = "yesterday"
	if state := ReadClaim(object, "clusterset").State; state != Held {
		t.Errorf("a claim with a damaged date is %s", state)
	}
	object.Annotations[formatAnnotation] = "2"
	if !ReadClaim(object, "clusterset").Foreign {
		t.Error("a claim of a later format would be changed")
	}
}

func TestVersion1Hub(t *testing.T) {
	t.Parallel()
	object := fixture[corev1.ConfigMap](t, "record.yaml")
	record := ReadRecord(object)
	if got, want := fmt.Sprint(record.Service, record.InUse(), record.Holds), "demo/web [243.0.0.1 243.0.0.9] map[east:{[IPv4] [243.0.0.1] 412} west:{[] [243.0.0.9] }]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if left := record.With("east", Hold{}); len(left.Addrs) != 0 || len(left.Holds) != 1 || len(record.Holds) != 2 {
		t.Errorf("without east: %+v, from %+v", left, record)
	}
	object.Data[formatKey] = "2"
	if later := ReadRecord(object); !later.Damaged || later.Service != record.Service {
		t.Errorf("a record of a later format reads as %+v", later)
	}
	if ranges, err := ReadPool(fixture[corev1.ConfigMap](t, "pool.yaml")); err != nil || ranges.String() != "243.0.0.0/16 fd00:243::/64" {
		t.Errorf("the pool reads as %v, %v", ranges, err)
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
	if claims := file.Claims(); len(claims) != 2 || claims[resting.Addr] != resting || claims[resting.Addr.Prev()].State != Held {
		t.Errorf("got %+v", claims)
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	} else if err := os.WriteFile(dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := file.Store(map[netip.Addr]Claim{}); err == nil || len(file.Claims()) != 2 {
		t.Errorf("a write that cannot succeed gives %v and leaves %v", err, file.Claims())
	}
}
