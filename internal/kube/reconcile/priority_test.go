package reconcile

import (
	"fmt"
	"slices"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

func take(q *Queue) string {
	key, _ := q.next()
	q.settle(key, nil)
	q.work.Done(key)
	return key.Name
}

func TestAFailoverAndARemovalPassACrowdOfAdditions(t *testing.T) {
	t.Parallel()
	q := NewQueue()
	defer q.work.ShutDown()
	for i := range 100 {
		q.AddChanged(model.Key{Name: fmt.Sprint(i)}, Routine)
	}
	q.AddChanged(model.Key{Name: "70"}, Removal)
	q.AddChanged(model.Key{Name: "90"}, Failover)
	q.Add(model.Key{Name: "90"})
	got := []string{take(q), take(q), take(q)}
	// This key's priority has ended with its sync.
	q.Add(model.Key{Name: "90"})
	got = append(got, take(q))
	if !slices.Equal(got, []string{"90", "70", "0", "1"}) {
		t.Errorf("got %q", got)
	}
}

func TestEndlessRemovalsStarveNoAddition(t *testing.T) {
	t.Parallel()
	q := NewQueue()
	defer q.work.ShutDown()
	q.Add(model.Key{Name: "new"})
	for range fairEvery {
		q.AddChanged(model.Key{Name: "churning"}, Removal)
		if take(q) == "new" {
			return
		}
	}
	t.Error("the addition had no turn")
}
