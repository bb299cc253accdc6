package history

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestALargeFailoverMakesABoundedNumberOfEventsAndTheLastSaysSo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := newBudget()
		var messages []string
		for service := range 10_000 {
			if message, isAllowed := b.spend(fmt.Sprint(service), "Moved."); isAllowed {
				messages = append(messages, message)
			}
		}
		if len(messages) != 100 || messages[98] != "Moved." || messages[99] != "Moved."+lastForNow {
			t.Errorf("got %d Events, which end with %q", len(messages), messages[len(messages)-2:])
		}
	})
}

func TestASubjectThatFlapsLeavesRoomForTheOthers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b, allowed := newBudget(), 0
		for range 3600 {
			if _, isAllowed := b.spend("west", "Changed."); isAllowed {
				allowed++
			}
			time.Sleep(time.Second)
		}
		if message, _ := b.spend("north", "Changed."); allowed != 10+11 || message != "Changed." {
			t.Errorf("an hour of flapping made %d Events, and another subject's is then %q", allowed, message)
		}
	})
}
