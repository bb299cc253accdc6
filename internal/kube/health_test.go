package kube

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clusterset/clusterset/internal/kube/logs"
)

type lines []string

func (l *lines) Infof(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

func (l *lines) Warningf(format string, args ...any) { l.Infof(format, args...) }

func TestAnOutageIsLoggedOnceAMinuteAndAgesTheDataFromItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged lines
		health := NewHealth(logs.To(&logged), Effects{Unsynced: "nothing works", Stale: "it is stale"})
		report := health.Track(Collection{Resource: "things"}, "things")
		report(nil)
		time.Sleep(time.Hour)
		for range 40 {
			report(errors.New("down"))
			time.Sleep(2 * time.Second)
		}
		if health.Obstacle() != Unreachable || health.Age() != 80*time.Second {
			t.Errorf("the obstacle is %d and the age %s", health.Obstacle(), health.Age())
		}
		report(nil)
		want := lines{
			"Cannot watch things, so it is stale, from data 0s old: down",
			"Cannot watch things, so it is stale, from data 1m2s old: down",
			"The API server answers again; the data is current",
		}
		if !slices.Equal(logged, want) || health.Age() != 0 {
			t.Errorf("the log is %q and the age %s", logged, health.Age())
		}
	})
}
