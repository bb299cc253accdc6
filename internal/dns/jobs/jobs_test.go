package jobs

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAJobRunsUntilItsLastHolderLetsGo(t *testing.T) {
	var registry Registry[string, int]
	var history []string
	made := 0
	create := func() Job[int] {
		made++
		return Job[int]{
			Value: made,
			Run: func(ctx context.Context) {
				<-ctx.Done()
				history = append(history, "stopped")
			},
			Close: func() { history = append(history, "closed") },
		}
	}
	var old, next Holder
	if registry.Hold(&old, "key", create) != registry.Hold(&next, "key", create) {
		t.Error("one key has two jobs")
	}
	old.Release()
	old.Release()
	if len(history) > 0 {
		t.Errorf("while it is held: %q", history)
	}
	next.Release()
	if !slices.Equal(history, []string{"stopped", "closed"}) {
		t.Errorf("got %q", history)
	}
	if registry.Hold(&next, "key", create) != 2 {
		t.Error("a job that has stopped is still shared")
	}
	next.Release()
}

func TestAJobThatFailedToStartIsNotKept(t *testing.T) {
	var registry Registry[string, int]
	var holder Holder
	defer holder.Release()
	_, err := registry.TryHold(&holder, "key", func() (Job[int], error) { return Job[int]{}, errors.New("no") })
	if err == nil || registry.Hold(&holder, "key", func() Job[int] { return Job[int]{Value: 7} }) != 7 {
		t.Errorf("the failure gave %v, or the next try got the failed job", err)
	}
}

func TestAJobThatPanicsIsStartedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var registry Registry[string, int]
		var holder Holder
		starts := 0
		registry.Hold(&holder, "key", func() Job[int] {
			return Job[int]{Run: func(context.Context) {
				starts++
				if starts == 1 {
					panic("bug")
				}
			}}
		})
		time.Sleep(time.Minute)
		holder.Release()
		if starts != 2 {
			t.Errorf("%d starts", starts)
		}
	})
}

func TestAHungJobDoesNotHoldUpAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var registry Registry[string, int]
		var holder Holder
		registry.Hold(&holder, "key", func() Job[int] { return Job[int]{Run: func(context.Context) { <-t.Context().Done() }} })
		began := time.Now()
		holder.Release()
		if time.Since(began) != stopPatience {
			t.Errorf("it waited %s", time.Since(began))
		}
	})
}
