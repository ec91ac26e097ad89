/* From a category's text to its code. `table/spellings.py` and `features/keys.py` do this in Python. */


typedef struct { const char *text; int32_t code; } Level;


/* Some bytes of a text, and their plain form: in lower case, and with no wide letters or curly quotes. */
typedef struct { const char *typed; const char *plain; } Fold;


typedef struct { char text[512]; size_t length; } Spelling;


static void append(Spelling *spelling, char byte)
{
    int after_space = !spelling->length || spelling->text[spelling->length - 1] == ' ';
    if ((byte != ' ' || !after_space) && spelling->length + 1 < sizeof spelling->text)
        spelling->text[spelling->length++] = byte;
    spelling->text[spelling->length] = 0;
}


/* It spells "03", "3.0", "3,00" and "300 %" as "3", and "0.00002" as "2e-05". It gives 0 for any other kind of text. */
static int as_number(const char *text, Spelling *spelling)
{
    const char *first = text + (*text == '-');
    const char *mark = first + strspn(first, "0123456789");
    const char *end = *mark == '.' || *mark == ',' ? mark + 1 + strspn(mark + 1, "0123456789") : mark;
    int is_per_cent = !strcmp(end, "%") || !strcmp(end, " %");
    long power = (long)(mark - first) - 1 - 2 * is_per_cent; /* of ten, for the digit at `first` */
    long shown;
    if (mark == first || end == mark + 1 || (*end && !is_per_cent))
        return 0;
    for (; first < end && (*first == '0' || first == mark); first++)
        power -= first != mark;
    while (end > first && (end[-1] == '0' || end - 1 == mark))
        end--;
    if (first == end)
        power = 0;
    else if (*text == '-')
        append(spelling, '-');
    shown = power < -4 ? 0 : power;
    for (long place = shown > 0 ? shown : 0; place >= 0 || first < end; place--) {
        first += first == mark && first < end;
        if (place == -1)
            append(spelling, '.');
        append(spelling, place > shown || first == end ? '0' : *first++);
    }
    if (power < -4) {
        append(spelling, 'e');
        append(spelling, '-');
        if (power < -99)
            append(spelling, (char)('0' + -power / 100 % 10));
        append(spelling, (char)('0' + -power / 10 % 10));
        append(spelling, (char)('0' + -power % 10));
    }
    return 1;
}


/* What follows the pattern, in which 9 stands for any digit; or NULL if the text does not start so. */
static const char *after_pattern(const char *text, const char *pattern)
{
    for (; text && *pattern; pattern++)
        text = (*pattern == '9' ? *text >= '0' && *text <= '9' : *text == *pattern) ? text + 1 : NULL;
    return text;
}


/* It spells "2024-05-01T09:30" as "2024-05-01 09:30:00", and midnight as the day alone. It gives 0 for other texts. */
static int as_time(const char *text, Spelling *spelling)
{
    const char *end = after_pattern(text, "9999-99-99T99:99");
    const char *seconds;
    end = end ? end : after_pattern(text, "9999-99-99 99:99");
    seconds = after_pattern(end, ":99") ? end : NULL;
    end = seconds ? end + 3 : end;
    if (after_pattern(end, ".0"))
        end += 1 + strspn(end + 1, "0");
    if (!end || *end)
        return 0;
    memcpy(spelling->text, text, 16);
    memcpy(spelling->text + 16, seconds ? seconds : ":00", 3);
    spelling->text[10] = ' ';
    spelling->length = strncmp(spelling->text + 10, " 00:00:00", 9) ? 19 : 10;
    spelling->text[spelling->length] = 0;
    return 1;
}


/* One spelling for texts that differ only in letter case, spacing, a last full stop, or how they write a number or a time. */
static const char *loosely(const char *text, const Fold *folds, Spelling *spelling)
{
    char *end;
    spelling->text[spelling->length = 0] = 0;
    if (as_number(text, spelling) || as_time(text, spelling))
        return spelling->text;
    while (*text) {
        const Fold *fold = folds;
        int is_ascii = !((text[0] | text[1]) & 0x80);
        while (!is_ascii && fold->typed && strncmp(text, fold->typed, strlen(fold->typed)))
            fold++;
        if (!is_ascii && fold->typed) {
            for (const char *plain = fold->plain; *plain; plain++)
                append(spelling, *plain);
            text += strlen(fold->typed);
        } else {
            append(spelling, *text >= 'A' && *text <= 'Z' ? *text + 32 : *text >= 9 && *text <= 13 ? ' ' : *text);
            text++;
        }
    }
    end = spelling->text + spelling->length;
    if (end > spelling->text && end[-1] == ' ')
        *--end = 0;
    if (end > spelling->text + 1 && end[-1] == '.' && ((end[-2] >= 'a' && end[-2] <= 'z') || end[-2] & 0x80))
        *--end = 0;
    return spelling->text;
}


static int32_t listed_code(const char *text, const Level *levels)
{
    while (levels->text && strcmp(levels->text, text))
        levels++;
    return levels->text ? levels->code : -1;
}


/* NaN for a gap, and -1 for a value that is not known under any spelling. */
static double category_code(const char *text, const Level *exact, const Level *loose, const Fold *folds)
{
    Spelling spelling;
    int32_t code;
    if (!text || !*text)
        return NAN;
    code = listed_code(text, exact);
    return code >= 0 ? code : listed_code(loosely(text, folds, &spelling), loose);
}


/* MurmurHash3 (Appleby, 2011) in 32 bits, with the seed 0. */
static uint32_t murmur_hash(const char *text)
{
    size_t length = strlen(text);
    uint32_t hash = 0;
    for (size_t start = 0; start < length; start += 4) {
        uint32_t block = 0;
        for (size_t i = 0; i < 4 && start + i < length; i++)
            block |= (uint32_t)(unsigned char)text[start + i] << 8 * i;
        block *= 0xCC9E2D51u;
        hash ^= (block << 15 | block >> 17) * 0x1B873593u;
        if (start + 4 <= length)
            hash = (hash << 13 | hash >> 19) * 5 + 0xE6546B64u;
    }
    hash ^= (uint32_t)length;
    hash = (hash ^ hash >> 16) * 0x85EBCA6Bu;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35u;
    return hash ^ hash >> 16;
}


/* For a category of many values: 0 for a gap, and -1 for a value that is not known under any spelling. */
static int64_t value_key(const char *text, const uint32_t *hashes, const int32_t *keys, int32_t count, const Fold *folds)
{
    Spelling spelling;
    int32_t place;
    if (!text || !*text)
        return 0;
    place = place_of_hash(murmur_hash(text), hashes, count);
    if (place < 0)
        place = place_of_hash(murmur_hash(loosely(text, folds, &spelling)), hashes, count);
    return place < 0 ? -1 : keys[place];
}


/* The place of a day or of a whole number in the range of training, or -1. */
static int64_t range_key(double steps, int32_t first, int32_t count)
{
    return steps >= first && steps < first + count ? (int64_t)floor(steps) - first : -1;
}


/* One code for two keys, of which the second is below `count`. */
static int64_t combined(int64_t code, int64_t key, int64_t count)
{
    return code < 0 || key < 0 ? -1 : code * count + key;
}
