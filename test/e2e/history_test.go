package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// awaitEvents waits until the cluster's Events of one reason are exactly one for each pattern, in any order.
func (m *member) awaitEvents(reason string, patterns ...string) {
	m.t.Helper()
	bed.Eventually(m.t, func() error {
		events, err := m.CoreV1().Events("").List(m.t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		if err != nil {
			return err
		}
		var lines strings.Builder
		for _, event := range events.Items {
			fmt.Fprintln(&lines, event.Type, event.InvolvedObject.Kind, event.InvolvedObject.Name+":", event.Message)
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(lines.String()) {
				return fmt.Errorf("no Event matches %q among:\n%s", pattern, &lines)
			}
		}
		return bed.Equal("the number of Events among\n"+lines.String(), len(events.Items), len(patterns))
	})
}

func TestEachMoveOfTrafficLeavesItsCause(t *testing.T) {
	t.Parallel()
	east, west := startExporters(t, "", "")
	for i, m := range []*member{east, west} {
		m.Export(bed.HeadlessService("web"), fmt.Sprintf("10.%d.0.2", i+1))
	}
	west.steer("db", marks.Prefer, "cluster=west, cluster=east")
	east.steer("db", marks.Prefer, "cluster=west, cluster=east")
	east.dns.Await("web", "10.1.0.2, 10.2.0.2")
	moves := []string{"Normal ServiceImport db: The traffic of default/db moved from east and west to west, " +
		"because the order puts west before east"}
	awaitMove := func(move string) {
		t.Helper()
		moves = append(moves, "moved "+move)
		east.awaitEvents("TrafficMoved", moves...)
	}
	east.awaitEvents("TrafficMoved", moves...)

	bed.Step(t, "A drain records who, when and why, and its reason stays text")
	const reason, quoted = "new kernel\n\x1b[2J%s $(id)", `new kernel\\n\\x1b\[2J%s \$\(id\)`
	east.ExpectCLI(1, "drain west --yes --reason "+strings.Repeat("x", 201), "--reason has 201 bytes, and may have at most 200")
	bed.Run(t, east.CLICommand("drain", "west", "--yes", "--reason", reason))
	drained := `drained by admin at 20\S+Z, with the reason "` + quoted + `"`
	states := []string{"Normal ConfigMap clusterset-state: The member west is drained, and was live: it was " +
		drained + ". Services affected: 2."}
	east.awaitEvents("MemberStateChanged", states...)
	awaitMove("from west to east, because west is drained")
	east.ExpectCLI(0, "members", `west +<all> +all clusters +20\S+Z +admin +`+quoted+"\n")
	east.ExpectCLI(0, "explain db", "Drain: west was "+drained,
		`Choice: traffic has gone to east since 20\S+Z \(\d+s ago\); it moved from west`)
	east.ExpectCLI(0, "explain web", "it moved from east and west to east, because west is drained")
	at, _ := east.Document("members -o jsonpath={.members[1].drains[0].at}")
	began, err := time.Parse(time.RFC3339, strings.TrimSpace(at))
	bed.Must(t, err)

	bed.Step(t, "A new leader repeats nothing")
	since := east.choiceOf("db").Since
	east.restartController()
	east.controller.AwaitMetric(float64(began.Unix()), "drain_start_time_seconds", `member="west"`)
	east.ExpectCLI(0, "undrain west --yes --reason rebooted", "Done")
	east.ExpectCLI(0, "explain db", `Drain: west was undrained by admin at .* "rebooted"`)
	states = append(states, "The member west is live, and was drained: it was undrained by admin")
	east.awaitEvents("MemberStateChanged", states...)
	awaitMove("from east to west, because the order puts west before east")
	bed.Must(t, bed.Equal("the choice is later", east.choiceOf("db").Since.After(since), true))

	bed.Step(t, "The drain of one service, for one cluster's clients, has an Event too")
	east.ExpectCLI(0, "drain west --service default/web --here --yes --reason canary")
	east.awaitEvents("ServiceDrained", `default/web in west was drained for this cluster's clients by admin at .* "canary"`)
	east.ExpectCLI(0, "members", `west +default/web +this cluster +20\S+Z +admin +canary`)

	bed.Step(t, "The active cluster loses its pods, and then its export")
	west.PutSlices(bed.OwnSlice("db", 0, bed.Unready("10.2.0.1")))
	awaitMove("from west to east, because west has no ready endpoint")
	west.PutSlices(bed.OwnSlice("db", 0, bed.Endpoints("10.2.0.1", 0, 1)...))
	awaitMove("from east to west")
	west.DeleteExport("db")
	awaitMove("from west to east, because west no longer exports the service to this cluster")
	east.controller.AwaitOutput("The traffic of default/db moved from west to east, because west no longer exports")

	bed.Step(t, "A member falls silent")
	west.controller.Signal(syscall.SIGSTOP)
	states = append(states, corev1.EventTypeWarning+" .* west is silent, and was live: it has not renewed its Lease on the hub for 8s.* 1.")
	east.awaitEvents("MemberStateChanged", states...)
	west.controller.Kill()
	east.ExpectCLI(0, "forget west --yes")
	east.awaitEvents("MemberRemoved", "The member west is no longer")
}

func (m *member) choiceOf(service string) imported.Choice {
	choice, _ := imported.ChoiceOf(&kube.ServiceImport{ServiceImport: *m.GetImport(service)})
	return choice
}
