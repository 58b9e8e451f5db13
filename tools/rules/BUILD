exports_files([
    "generate_rpc.py",
    "generate_typescript.py",
    "run_pytest.sh",
])

config_setting(
    name = "sanitize",
    define_values = {"sanitize": "true"},
    visibility = ["//visibility:public"],
)
