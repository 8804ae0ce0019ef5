"""The words of Isabelle/HOL that the proof filter knows."""

import re

HOLES = frozenset(["sledgehammer", "normalhammer"])

_PROOF_COMMANDS = """
    proof qed by . .. done apply apply_end subgoal defer prefer back supply using unfolding have
    hence show thus then from with note fix assume presume define consider obtain guess let write
    case next { } also finally moreover ultimately interpret include including"""
PROOF_COMMANDS = frozenset(_PROOF_COMMANDS.split())

# Plain text after these is dropped like a comment.
DOCUMENT_COMMANDS = frozenset([r"\<comment>", "text", "txt"])

RUNS_ML = "can run ML"
_FORBIDDEN_COMMANDS = {
    "skips the proof": r"sorry oops \<proof>",
    "changes the statement": """theorem lemma corollary proposition schematic_goal theory end
        assumes shows fixes obtains defines notepad""",
    "adds an axiom or a meaning": """axiomatization definition abbreviation fun function termination
        primrec primcorec primcorecursive partial_function fun_cases inductive inductive_set
        inductive_cases inductive_simps coinductive coinductive_set datatype codatatype record
        typedef typedecl type_synonym quotient_type quotient_definition lift_definition
        specification consts judgment nonterminal default_sort class subclass instance instantiation
        overloading adhoc_overloading no_adhoc_overloading locale sublocale interpretation
        global_interpretation context experiment bundle open_bundle unbundle notation no_notation
        type_notation no_type_notation syntax no_syntax translations no_translations declare lemmas
        named_theorems alias type_alias hide_class hide_type hide_const hide_fact oracle
        code_datatype code_printing code_reserved code_identifier code_pred code_monad""",
    RUNS_ML: """setup local_setup method_setup attribute_setup declaration syntax_declaration
        parse_ast_translation parse_translation print_translation typed_print_translation
        print_ast_translation export_code code_reflect value values external_file bibtex_file
        ROOTS_file generate_file export_generated_files compile_generated_files
        scala_build_generated_files text txt text_raw chapter section subsection subsubsection
        paragraph subparagraph""",
    "is not a proof step": """try try0 solve_direct nitpick nunchaku quickcheck sledgehammer_params
        nitpick_params nunchaku_params quickcheck_params smt_status thm term prop typ prf full_prf
        find_theorems find_consts find_unused_assms thm_oracles thm_deps thy_deps class_deps
        locale_deps code_deps code_thms unused_thms help welcome print_state print_facts
        print_cases print_context print_theory print_theorems print_statement print_commands""",
}
FORBIDDEN_COMMANDS = {
    word: reason for reason, words in _FORBIDDEN_COMMANDS.items() for word in words.split()
}

# Unlike commands, methods and options also work when quoted or qualified, as in "Pure.tactic".
FORBIDDEN_NAMES = {
    "skips the proof": re.compile(r"cheating|quick_and_dirty|skip_proofs"),
    RUNS_ML: re.compile(r"tactic|raw_tactic|simproc_setup|S?ML(_\w+)?"),
    "configures an outside prover": re.compile(r"smt_\w+|(z3|cvc\d|verit)_options|sat_solver"),
}
