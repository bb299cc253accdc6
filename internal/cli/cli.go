// Package cli is `kubectl clusterset`. Its commands parse, load, call and print; the packages below it do the work.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/model/version"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// options is a command: what its flags and arguments say, and what it does with them.
type options interface {
	AddFlags(flags *pflag.FlagSet)
	// Validate takes the arguments, and refuses what is wrong in any cluster. The number of arguments is right.
	Validate(args []string) error
	Run(ctx context.Context, s *session) error
}

func commands(s *session) []*cobra.Command {
	return []*cobra.Command{
		s.command("status [NAME]", &statusOptions{}, "Show imports, exports, members, pool use and the leaders"),
		s.command("explain NAME", &explainOptions{}, "Show the records of a DNS name, service or address, or why it has none"),
		s.command("diagnose", &diagnoseOptions{}, "Check the CRD, access, a pod's way to the plugin, hub, ledger, imports and exports"),
		s.command("verify", &verifyOptions{}, "Check assignment and answers end to end, with throwaway imports and an export"),
		s.command("gather", &gatherOptions{}, "Write an archive of objects, Corefiles, logs and events, without secrets"),
		s.command("enable", &enableOptions{}, "Make the cluster's DNS, and any cache on the nodes, send the zone to the plugin"),
		s.command("adopt", &adoptOptions{}, "Take Lighthouse's imports over in place, with their addresses"),
		s.command("prune", &pruneOptions{}, "Remove the addresses and objects that an earlier mode of allocation has left"),
		s.command("uninstall", &uninstallOptions{}, "Remove our lines, objects and assigned addresses"),
		s.command("join", &joinOptions{}, "Make this cluster a member of a hub: its account there, and its CRDs and credential here"),
		s.command(
			"invite CLUSTER",
			&inviteOptions{out: s.out},
			"Make a member's account on the hub, and print an invitation for its administrator",
		),
		s.command("members", &membersOptions{}, "Show the hub's members, and which are silent, drained or unreachable"),
		s.command("drain CLUSTER", &drainOptions{drained: true}, "Move traffic away from a member, or from one of its services"),
		s.command("undrain CLUSTER", &drainOptions{}, "Let a drained member or service have traffic again"),
		s.command("leave", &leaveOptions{}, "Take this cluster out of the clusterset, on the hub and here"),
		s.command("forget CLUSTER", &forgetOptions{}, "Drop a retired member's holds, exports and account from the hub"),
		s.command("take-over", &takeOverOptions{}, "Let a restored cluster use its ID, once the original is gone for good"),
		completionCommand(s.out),
		{Use: "version", Short: "Show this program's version", RunE: func(*cobra.Command, []string) error { return printVersion(s.out) }},
	}
}

var (
	// errReported fails a command that has already said why.
	errReported = errors.New("see above")
	// errUnknown ends one that found nothing wrong, and has said what it could not check.
	errUnknown = errors.New("not all was checked")
)

func init() {
	cobra.EnableCommandSorting = false
	klog.SetLogger(logr.Discard()) // every failure comes back as an error too
}

// Run runs one command line and returns the exit code: 0, 1 for an error or a failed check, or 2 for a check that could not be made.
func Run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	s := &session{out: &output.Printer{In: in, Out: out, ErrOut: errOut}}
	root := newRoot(s)
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for the process's own
	root.SetOut(out)
	root.SetErr(errOut)
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errUnknown):
		return 2
	case !errors.Is(err, errReported):
		s.out.Error(err)
	}
	return 1
}

func newRoot(s *session) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-clusterset",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl clusterset"},
		Short:         "Operate the clusterset CoreDNS plugin",
		Args:          cobra.ArbitraryArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	showVersion := root.Flags().Bool("version", false, "Show this program's version")
	root.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case *showVersion:
			return printVersion(s.out)
		case len(args) > 0:
			return unknownCommand(args[0])
		}
		return root.Help()
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: `%s --help` lists the flags", err, cmd.CommandPath())
	})
	root.SetHelpCommand(&cobra.Command{Use: "help [COMMAND]", Short: "Show a command's flags", RunE: printHelp})
	s.addFlags(root.PersistentFlags())
	root.AddCommand(commands(s)...)
	for _, cmd := range root.Commands() {
		allowBeforeName(root, cmd)
	}
	root.InitDefaultHelpCmd()
	s.addCompletions(root)
	return root
}

// allowBeforeName tells the root which of a command's flags take no value, so that `--yes drain` is not read as `--yes=drain`.
func allowBeforeName(root, cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.NoOptDefVal != "" && root.Flags().Lookup(flag.Name) == nil {
			hidden := *flag
			hidden.Hidden = true
			root.Flags().AddFlag(&hidden)
		}
	})
}

// command takes the number of arguments from use, where one in brackets may be left out.
func (s *session) command(use string, o options, summary string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: summary}
	o.AddFlags(cmd.Flags())
	s.renameServerFlag(cmd.Flags())
	cmd.Args = func(_ *cobra.Command, args []string) error {
		most := strings.Count(use, " ")
		if len(args) > most || len(args) < most-strings.Count(use, "[") {
			return fmt.Errorf("wrong arguments: write `kubectl clusterset %s`", use)
		}
		return nil
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := checkFormat(cmd, s.out.Format); err != nil {
			return err
		}
		if err := o.Validate(args); err != nil {
			return err
		}
		return s.run(cmd.Context(), o)
	}
	return cmd
}

func checkFormat(cmd *cobra.Command, format output.Format) error {
	switch {
	case format == output.Name && lists(cmd):
		return nil
	case !format.IsText() && cmd.Flags().Changed("no-headers"):
		return fmt.Errorf("--no-headers is for a table, and cannot go with -o %s", format)
	}
	return format.Validate()
}

func printHelp(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if err != nil || (!cmd.HasParent() && len(rest) > 0) {
		return unknownCommand(args[0])
	}
	return cmd.Help()
}

func unknownCommand(name string) error {
	return fmt.Errorf("unknown command %q: `kubectl clusterset --help` lists them", name)
}

func printVersion(out *output.Printer) error {
	return output.Show(out, map[string]string{"version": version.Number}, func() { out.Say("kubectl-clusterset %s", version.Number) })
}
