/* What makes a library an auditor. Alone, it is one that a 32-bit loader takes without complaint.
 *
 * It does not decline, since glibc 2.36 fails an assertion in some programs once it has unloaded an
 * auditor. It includes no header, as those for 32 bits may not be installed. */
__attribute__((visibility("default"))) unsigned la_version(unsigned version);

unsigned la_version(unsigned version) {
    return version;
}
