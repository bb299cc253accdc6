package reconcile

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type slice = metav1.ObjectMeta

var overQuota = apierrors.NewForbidden(schema.GroupResource{Resource: "endpointslices"}, "a", errors.New("exceeded quota: few"))

// recorder is an API whose cache shows each write at once.
// It refuses the slices named refused and excess, and fails on the one named broken.
type recorder struct {
	cache    *kube.Cache[slice]
	requests []string
}

func (r *recorder) put(verb, name string, stored *slice) (*slice, error) {
	r.requests = append(r.requests, verb+" "+name)
	switch name {
	case "refused":
		return nil, apierrors.NewBadRequest("not that one")
	case "excess":
		return nil, overQuota
	case "broken":
		return nil, errors.New("no answer")
	}
	r.cache.Put(model.Key{Name: name}, stored)
	return stored, nil
}

func (r *recorder) Create(_ context.Context, s *slice, _ metav1.CreateOptions) (*slice, error) {
	return r.put("create", s.Name, &slice{Name: s.Name, ResourceVersion: "1"})
}

func (r *recorder) Update(_ context.Context, s *slice, _ metav1.UpdateOptions) (*slice, error) {
	return r.put("update@"+s.ResourceVersion, s.Name, &slice{Name: s.Name, ResourceVersion: s.ResourceVersion + "0"})
}

func (r *recorder) Delete(_ context.Context, name string, _ metav1.DeleteOptions) error {
	_, err := r.put("delete", name, nil)
	return err
}

// apply wants the named slices. Of those that exist, it leaves alone those named same or next-N.
func (r *recorder) apply(ctx context.Context, names []string) error {
	var wanted []Wanted[*slice, slice]
	for _, name := range names {
		wanted = append(wanted, Wanted[*slice, slice]{Key: model.Key{Name: name}, Build: func(existing *slice) (*slice, error) {
			if existing != nil && (name == "same" || strings.HasPrefix(name, "next-")) {
				return nil, ErrUpToDate
			}
			return &slice{Name: name}, nil
		}, Urgent: func(*slice) bool { return name == "urgent" }, Index: name == "index"})
	}
	r.requests = nil
	return SliceWriter[*slice, slice]{
		API:   func(string) kube.API[*slice] { return r },
		Cache: r.cache,
		RefOf: func(s *slice) kube.Ref { return kube.RefOf(s) },
	}.Apply(ctx, wanted, r.cache.List())
}

func newRecorder(existing []string) *recorder {
	r := &recorder{cache: kube.NewCache[slice](nil)}
	for _, name := range existing {
		r.cache.Put(model.Key{Name: name}, &slice{Name: name, ResourceVersion: "7"})
	}
	return r
}

func TestSlicesAreWrittenBeforeOthersAreDeleted(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ existing, wanted, requests, err string }{
		{"same", "same", "", ""},
		{"old same stale", "new same stale", "create new, update@7 stale, delete old", ""},
		{"index stale urgent", "index stale new urgent", "update@7 urgent, create new, update@7 stale, update@7 index", ""},
		{"old", "refused new", "create refused, create new, delete old", "not that one"},
		{"old stale", "excess new stale", "create excess, update@7 stale, delete old", "exceeded quota"},
		{"old", "broken new", "create broken", "no answer"},
	} {
		r := newRecorder(strings.Fields(test.existing))
		err := r.apply(t.Context(), strings.Fields(test.wanted))
		if strings.Join(r.requests, ", ") != test.requests || (err == nil) != (test.err == "") || !strings.Contains(fmt.Sprint(err), test.err) {
			t.Errorf("%+v: got %q and %v", test, r.requests, err)
		}
	}
}

func TestALargeServiceIsWrittenInBatches(t *testing.T) {
	t.Parallel()
	var old, next []string
	for i := range BatchSize + 1 {
		old = append(old, fmt.Sprint("old-", i))
		next = append(next, fmt.Sprint("next-", i))
	}
	r := newRecorder(old)
	err := r.apply(t.Context(), next)
	if !errors.Is(err, ErrMore) || len(r.requests) != 2*BatchSize || !strings.HasPrefix(r.requests[BatchSize], "delete") {
		t.Fatalf("the first sync gives %v after %q", err, r.requests)
	}
	err = r.apply(t.Context(), next)
	if err != nil || len(r.requests) != 2 {
		t.Errorf("the second gives %v after %q", err, r.requests)
	}
}

func TestUnderChurnEverySliceIsWrittenInItsTurnAndTheIndexAlways(t *testing.T) {
	t.Parallel()
	names := []string{"index", "urgent"}
	for i := range 4 * BatchSize {
		names = append(names, fmt.Sprint("busy-", i))
	}
	r := newRecorder(names)
	for range 4 {
		err := r.apply(t.Context(), names)
		first, last := r.requests[0], r.requests[len(r.requests)-1]
		if !errors.Is(err, ErrMore) || !strings.HasSuffix(first, "urgent") || !strings.HasSuffix(last, "index") {
			t.Fatalf("got %v after %q", err, r.requests)
		}
	}
	for _, stored := range r.cache.List() {
		if stored.ResourceVersion == "7" {
			t.Errorf("%s was never written", stored.Name)
		}
	}
}

func TestOnlyADenialOfAccessAdvisesGrantingIt(t *testing.T) {
	t.Parallel()
	forbidden := func(why string) error { return apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New(why)) }
	for want, err := range map[string]error{
		"QuotaExceeded: raise that ResourceQuota":   overQuota,
		"Failed: make that admission rule allow it": forbidden(`admission webhook "gate" denied the request`),
		"AccessDenied: grant more":                  forbidden(`User "x" cannot create resource "endpointslices"`),
	} {
		problem := Explain(err, "Failed", "more")
		_, advice, _ := strings.Cut(problem.Error(), "; ")
		if got := ReasonOf(problem) + ": " + advice; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
